//! The credential of a `--stdio` sidecar's client, which is checked as a request's `Authorization` header is.
//! A joined machine's clients need none: only its owner can read the secret that a shim connects with.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use picket_guard::Refusal;
use picket_proto::policy::{Auth, Defence};
use picket_proto::token::Secret;

use crate::call::Services;
use crate::caller::AuthenticatedCaller;
use crate::front::authenticator::{self, Credential};
use crate::front::oidc::JwtVerifier;
use crate::options::Options;

/// More than any token that is accepted.
const MAX_BYTES: u64 = 64 << 10;

pub struct TokenFile {
    path: Option<PathBuf>,
    verifier: JwtVerifier,
    default_caller: AuthenticatedCaller,
}

fn read(path: &Path) -> io::Result<Secret> {
    // A pipe could be read only once, and might never answer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
    Ok(text.as_str().into())
}

impl TokenFile {
    pub fn new(options: &Options) -> Self {
        Self {
            path: options.caller_token_file.clone(),
            verifier: JwtVerifier::default(),
            default_caller: authenticator::default_caller(options),
        }
    }

    /// Authenticates the client by the policy in force and the token that is in the file.
    pub async fn authenticate(&self, services: &Services) -> Result<(AuthenticatedCaller, Credential), Refusal> {
        let policy = services.policy.received()?;
        if let Some(owner) = services.policy.owner() {
            return Ok((AuthenticatedCaller::without_token(owner.identity()), Credential::Owner));
        }
        let wanted = match policy.settings.auth {
            Auth::None => return Ok((self.default_caller.clone(), Credential::Anonymous)),
            Auth::Token => "a token from `picket caller token NAME`",
            Auth::Oidc => "a live token from the profile's issuer",
        };
        let Some(path) = &self.path else {
            let reason = format!(
                "this sidecar needs a caller's token; run `picket connect` again, or give it \
                 --caller-token-file with {wanted}"
            );
            return Err(Refusal::new(Defence::Authentication, reason));
        };
        let with_advice =
            |defence, cause: &str| Refusal::new(defence, format!("{cause}; put {wanted} in its --caller-token-file"));
        let token = read(path).map_err(|error| {
            with_advice(
                Defence::Authentication,
                &format!("this sidecar cannot read a caller's token ({error})"),
            )
        })?;
        let checked = authenticator::check_token(&self.verifier, token.expose(), "/mcp", &policy).await;
        checked.map_err(|refusal| with_advice(refusal.defence, &refusal.reason))
    }
}
