//! `picket serve`: runs the control plane alone.

use anyhow::ensure;
use picket_control_plane::options::local::Local;
use picket_control_plane::{Addresses, Options};
use picket_platform::{files, process};

use crate::home::{self, ADDRESSES, ADMIN_TOKEN, Home, WRAPPING_KEY};
use crate::local::{self, CONSOLE_KEY_VARIABLE};
use crate::{lab, own_files};

const MIN_TOKEN_BYTES: usize = 32;

pub async fn run(home: &Home, mut options: Options) -> anyhow::Result<()> {
    local::check_system()?;
    let stop = process::stop_signal()?;
    files::private_dir(home.path())?;
    let token = match home::token_from_environment() {
        Some(token) => token,
        None => home.load_or_create_secret(ADMIN_TOKEN, "admin")?,
    };
    ensure!(
        token.expose().len() >= MIN_TOKEN_BYTES,
        "the administrator's token needs {MIN_TOKEN_BYTES} characters or more"
    );
    let is_long = options
        .governance
        .reader_token
        .as_ref()
        .is_none_or(|token| token.trim().len() >= MIN_TOKEN_BYTES);
    ensure!(is_long, "the reader's token needs {MIN_TOKEN_BYTES} characters or more");
    if options.wrapping_key_file.is_none() {
        home.load_or_create_secret(WRAPPING_KEY, "key")?;
        options.wrapping_key_file = Some(home.join(WRAPPING_KEY));
    }
    let webhook_secrets = &mut options.governance.webhooks.webhook_secrets_dir;
    if webhook_secrets.is_none() {
        let folder = webhook_secrets.insert(home.join("webhooks"));
        // Where its home is read-only, there is nobody to put a file in it either.
        _ = picket_platform::files::private_dir(folder);
    }
    own_files::hide(home, &options);
    options.local = std::env::var(CONSOLE_KEY_VARIABLE).ok().map(|key| Local {
        key: key.as_str().into(),
        cases: lab::cases::listed(),
    });
    let ready = |addresses: Addresses| {
        tracing::info!(
            "the API is at {}, and sidecars connect to {}",
            addresses.api_url,
            addresses.grpc_url
        );
        files::save(&home.join(ADDRESSES), &addresses)
    };
    picket_control_plane::serve(options, &token, ready, stop).await
}
