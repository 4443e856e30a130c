//! Stays connected to the control plane: picks a replica, reconnects when it must, and renews the sidecar's identity.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream};
use picket_platform::files;
use picket_proto::grpc::Update;
use picket_proto::token::{self, JoinToken};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic::transport::Endpoint;

use super::control_plane::ControlPlane;
use super::enrol::{EnrolError, EnrolmentToken, enrol};
use super::identity::Identity;
use super::stream::{End, PolicyHolder, run_stream};
use crate::backoff::Backoff;
use crate::grpc_status::cause;
use crate::options::Pod;

/// After so many failures in a row, the certificate may be what is wrong.
const FAILURES_BEFORE_ENROLLING: u32 = 4;

/// How often a sidecar that has been refused asks again.
const REVOKED_RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// Where a sidecar's identity is stored, and where it finds a token to enrol with.
#[derive(Clone)]
pub struct IdentityFiles {
    pub identity: PathBuf,
    pub join_token: Option<PathBuf>,
    /// Set on a joined machine, where the file is there only from a sign-in until it has been used.
    pub is_token_single_use: bool,
    pub pod: Pod,
}

impl IdentityFiles {
    fn single_use_token(&self) -> Option<&Path> {
        let path = self.join_token.as_deref();
        path.filter(|path| self.is_token_single_use && path.exists())
    }

    pub fn spend_token(&self) -> anyhow::Result<()> {
        self.single_use_token().map_or(Ok(()), files::remove)
    }

    pub fn enrolment_token(&self) -> anyhow::Result<EnrolmentToken> {
        if let Some(file) = &self.pod.service_account_token_file {
            let token = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
            return Ok(EnrolmentToken::of_pod(&token.as_str().into(), &self.pod));
        }
        let file = self.join_token.as_ref().context("give it --join-token-file")?;
        let problem = || format!("cannot use --join-token-file {}", file.display());
        let text = std::fs::read_to_string(file).with_context(problem)?;
        let token: JoinToken = text.parse().with_context(problem)?;
        Ok(EnrolmentToken::from(&token))
    }
}

pub struct SyncClient {
    pub control_plane: Arc<ControlPlane>,
    /// Tells this process from earlier ones with the same identity.
    pub run_id: String,
    pub groups: Vec<String>,
    identity: ArcSwap<Identity>,
    /// `None` for a simulated sidecar.
    files: Option<IdentityFiles>,
}

impl SyncClient {
    pub fn new(control_plane: Arc<ControlPlane>, identity: Identity, files: Option<IdentityFiles>) -> Self {
        Self {
            control_plane,
            run_id: token::random_id::<8>(),
            groups: Vec::new(),
            identity: Arc::new(identity).into(),
            files,
        }
    }

    pub fn identity(&self) -> Arc<Identity> {
        self.identity.load_full()
    }

    /// A new identity is saved before it is used, since its use lets the control plane drop the old one.
    fn store_identity(&self, identity: Identity) -> anyhow::Result<()> {
        let identity = Identity {
            generation: self.identity().generation + 1,
            ..identity
        };
        if let Some(files) = &self.files {
            block_in_place(|| identity.save(&files.identity))?;
        }
        self.identity.store(identity.into());
        Ok(())
    }

    /// Takes an update's anchors and certificate. Returns whether there is a new certificate.
    pub fn renew(&self, update: &Update) -> bool {
        if let Err(error) = self.try_renew(update) {
            tracing::error!("this sidecar's identity cannot be renewed: {error:#}");
            return false;
        }
        !update.certificate.is_empty()
    }

    fn try_renew(&self, update: &Update) -> anyhow::Result<()> {
        if let Some(renewed) = self.identity().renewed(update)? {
            self.store_identity(renewed)?;
        }
        Ok(())
    }

    async fn enrol_again(&self, endpoint: &Endpoint) -> Result<(), EnrolError> {
        let Some(files) = &self.files else { return Ok(()) };
        let previous = self.identity();
        let key = rcgen::KeyPair::from_pem(previous.key.expose())?;
        self.store_identity(enrol(endpoint, files.enrolment_token()?, &key, Some(&previous)).await?)?;
        files.spend_token()?;
        tracing::info!("enrolled again as {}", previous.sidecar_id);
        Ok(())
    }

    /// Takes up a joined machine's new sign-in, if there has been one.
    async fn renew_sign_in(&self, endpoint: &Endpoint) {
        if self.files.as_ref().and_then(IdentityFiles::single_use_token).is_some()
            && let Err(EnrolError::Refused(error)) = self.enrol_again(endpoint).await
        {
            tracing::error!("the new sign-in cannot be used: {error:#}");
        }
    }

    /// Returns after `stop`, once the lease has been given up.
    pub async fn follow(&self, holder: &impl PolicyHolder, stop: &CancellationToken) -> anyhow::Result<()> {
        let control_plane = &self.control_plane;
        let mut backoff = Backoff::up_to(Duration::from_secs(3));
        let mut failures = 0;
        let mut last_refusal = String::new();
        // One watch lasts across connections, so that no jump of the clock is missed between two.
        let jumps = stream::repeat(()).then(|()| wait_for_clock_jump(holder));
        let mut jumps = std::pin::pin!(jumps);
        for endpoint in control_plane.endpoints_in_turn() {
            Box::pin(self.renew_sign_in(endpoint)).await;
            holder.set_owner(self.identity().owner.as_ref());
            // A new connection each time, since the last may be half open.
            let channel = self.identity().channel(endpoint)?;
            let on_update = || {
                control_plane.record_success();
                backoff.reset();
                failures = 0;
            };
            let end = tokio::select! {
                end = run_stream(channel.clone(), self, holder, stop, on_update) => end,
                () = holder.ship(channel) => continue,
                _ = jumps.next() => {
                    backoff.reset();
                    continue;
                }
            };
            match end {
                Ok(End::Surrendered) => break,
                Ok(End::Renewed) => tracing::info!("renewed this sidecar's certificate"),
                Ok(End::Stale) => {}
                Err(status) if status.code() == Code::PermissionDenied => {
                    holder.set_denial(status.message());
                    _ = holder.surrender();
                    tracing::error!("every call is refused, because {}", status.message());
                    control_plane.record_denial(cause(&status));
                    tokio::time::sleep(REVOKED_RETRY_INTERVAL).await;
                }
                Err(status) => {
                    control_plane.record_failure(endpoint, cause(&status));
                    failures += 1;
                }
            }
            if failures >= FAILURES_BEFORE_ENROLLING {
                failures = 0;
                if let Err(EnrolError::Refused(error)) = Box::pin(self.enrol_again(endpoint)).await {
                    let refusal = error.root_cause().to_string();
                    if refusal != last_refusal {
                        tracing::warn!(
                            "if this sidecar's certificate is out of date, it needs a new join token: {error:#}"
                        );
                    }
                    last_refusal = refusal;
                }
            }
            tokio::select! {
                () = backoff.wait() => {}
                _ = jumps.next() => backoff.reset(),
            }
        }
        Ok(())
    }
}

async fn wait_for_clock_jump(holder: &impl PolicyHolder) {
    holder.until_jump().await;
    tracing::info!("this machine has slept, or its clock has been set; asking for a new lease");
}
