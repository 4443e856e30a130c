//! Starts the sidecar's components, and stops them in order.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use picket_platform::process;
use picket_proto::{to_json, token};
use picket_telemetry::Telemetry;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::audit::Spool;
use crate::call::{CallTelemetry, Quotas};
use crate::callers::Callers;
use crate::control_socket::ControlSocket;
use crate::credentials::Keyring;
use crate::front::{self, Listener, OwnClient, Proxy, ShimServer, TokenFile};
use crate::gateway::{Gateway, Parts};
use crate::open_files::OpenFiles;
use crate::options::Options;
use crate::permissions::HostPermissions;
use crate::shim::Shim;
use crate::state::{self, StateDir};
use crate::sync::Synchronizer;
use crate::{gauges, reminders, status};

const LOCK_RETRY: Duration = Duration::from_millis(30);

/// Whom a sidecar serves. One with shims has already locked its state directory.
enum Role {
    Listening,
    OwnClientAndShims(File),
    Shims(File),
}

/// Runs a sidecar until it is signalled or, with `--stdio`, its client leaves.
pub fn main(options: Options) -> anyhow::Result<()> {
    // Freed memory goes back to the kernel at once.
    // That keeps a busy sidecar 4 MiB smaller, and costs large results page faults.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // One worker costs least for each call. Large messages and the disk are handled on blocking threads.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(8)
        .enable_all()
        .build()?;
    let result = runtime.block_on(runtime.spawn(run(options)));
    // A read of standard input cannot be interrupted.
    runtime.shutdown_background();
    result?
}

async fn run(options: Options) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    if options.listen.is_some() {
        return serve(&options, Role::Listening, stop).await;
    }
    let mut lock = state::try_lock(&options.state_dir)?;
    if lock.is_none() && options.laptop.is_some() {
        // Commands take the lock for a moment, to see whether a sidecar runs.
        tokio::time::sleep(LOCK_RETRY).await;
        lock = state::try_lock(&options.state_dir)?;
    }
    match (lock, &options.laptop) {
        (Some(lock), None) => serve(&options, Role::OwnClientAndShims(lock), stop).await,
        (Some(lock), Some(_)) => serve(&options, Role::Shims(lock), stop).await,
        (None, None) => share(&options, stop).await,
        // The service and a shim may both start the machine's sidecar.
        (None, Some(_)) => Ok(()),
    }
}

/// For a `--stdio` sidecar whose state directory is in use. It is a shim to the sidecar that has it, and takes over when
/// that one stops.
async fn share(options: &Options, stop: CancellationToken) -> anyhow::Result<()> {
    let (lock_sender, mut locks) = mpsc::channel(1);
    let flags = flags_digest(options);
    let shim = Shim {
        flags: flags.as_deref(),
        folder: Some(".".into()),
    };
    let relay = async {
        let try_to_take_over = || {
            if let Some(lock) = state::try_lock(&options.state_dir)? {
                _ = lock_sender.try_send(lock);
            }
            Ok(options.state_dir.clone())
        };
        let result = stop.run_until_cancelled(shim.run(try_to_take_over)).await;
        stop.cancel();
        result.unwrap_or(Ok(()))
    };
    let take_over = async {
        let Some(Some(lock)) = stop.run_until_cancelled(locks.recv()).await else {
            return Ok(());
        };
        let result = serve(options, Role::Shims(lock), stop.clone()).await;
        stop.cancel();
        result
    };
    let (relayed, served) = tokio::join!(relay, take_over);
    served.and(relayed)
}

/// What two `--stdio` sidecars must have in common to share one process. None on a joined machine.
fn flags_digest(options: &Options) -> Option<String> {
    let absolute = |path: &Option<PathBuf>| path.as_ref().and_then(|path| std::path::absolute(path).ok());
    let paths = [&options.caller_token_file, &options.secrets_dir].map(absolute);
    let secrets: Vec<_> = options.allow_env.iter().map(std::env::var_os).collect();
    options
        .stdio
        .then(|| token::digest(format!("{options:?} {paths:?} {secrets:?}")))
}

async fn serve(options: &Options, role: Role, stop: CancellationToken) -> anyhow::Result<()> {
    let mut telemetry = Telemetry::start("picket-sidecar", &options.telemetry).await?;
    let open_files = OpenFiles::claim()?;
    let listener = Listener::bind(options, open_files.connections).await?;
    let proxy = Proxy::bind(options).await?;
    let has_own_client = matches!(role, Role::OwnClientAndShims(_));
    let (state_dir, control_socket) = match role {
        Role::Listening => (StateDir::open(&options.state_dir)?, None),
        Role::OwnClientAndShims(lock) | Role::Shims(lock) => (
            StateDir::open_locked(&options.state_dir, lock)?,
            Some(ControlSocket::bind(&options.state_dir, flags_digest(options)).await?),
        ),
    };
    let state_dir = Arc::new(state_dir);
    let spool = Spool::open(&state_dir, u64::from(options.spool_limit) << 20)?;
    let callers = Callers::open(&state_dir, options.pod.service_account.is_some())?;
    let quotas = Quotas::open(&state_dir)?;
    let mut permissions = HostPermissions::of(options, listener.as_ref().map(Listener::address)).await;
    permissions.own_addresses.extend(telemetry.address());
    permissions.own_addresses.extend(options.proxy_listen);
    permissions
        .own_addresses
        .extend(control_socket.as_ref().map(ControlSocket::address));
    // A sidecar that was killed leaves its scratch files behind.
    _ = std::fs::remove_dir_all(&permissions.scratch);
    let keyring = Keyring::open(
        &state_dir,
        options.token_key_file.as_deref(),
        listener.as_ref().map(Listener::origin),
    )?;
    let gateway = Gateway::start(Parts {
        spool: spool.clone(),
        callers,
        quotas,
        keyring,
        permissions,
        open_files,
        account: options.pod.service_account.clone(),
        telemetry: CallTelemetry::new(&telemetry),
        has_listener: listener.is_some(),
        own_approvals: options.ask_on_desktop.then(Default::default),
    });
    let synchronizer = Synchronizer::new(options, state_dir.clone(), gateway.clone(), spool.clone())?;
    state_dir.save_format()?;
    if let Some(proxy) = proxy {
        tokio::spawn(proxy.serve(gateway.services.clone()));
    }
    if options.laptop.is_some() {
        tokio::spawn(reminders::remind(gateway.services.policy.clone()));
    }
    let token_file = Arc::new(TokenFile::new(options));
    let closing = stop.child_token();
    if let Some(socket) = control_socket {
        let sources = status::Sources {
            gateway: gateway.clone(),
            control_plane: synchronizer.control_plane.clone(),
            laptop: options.laptop.clone(),
        };
        let server = ShimServer {
            services: gateway.services.clone(),
            token_file: token_file.clone(),
            laptop: options.laptop.clone(),
            status: Box::new(move || to_json(&sources.status())),
            settled: synchronizer.settled.clone(),
            stop: stop.clone(),
            closing: closing.clone(),
        };
        tokio::spawn(server.serve(socket));
    }
    let own_client = has_own_client.then_some(OwnClient {
        token_file,
        input_closed: closing,
    });
    gauges::register(&mut telemetry, &gateway, &synchronizer.control_plane, &spool);

    let stop_syncing = CancellationToken::new();
    let mut syncing = std::pin::pin!(synchronizer.run(stop_syncing.clone()));
    let result = tokio::select! {
        result = &mut syncing => {
            gateway.shut_down().await;
            return result;
        }
        result = front::serve(options, listener, own_client, &gateway.services, &synchronizer.settled) => result,
        () = stop.cancelled() => Ok(()),
    };
    let (synced, ()) = tokio::join!(syncing, async {
        gateway.shut_down().await;
        stop_syncing.cancel();
    });
    state_dir.record_clean_stop();
    telemetry.stop().await;
    result?;
    synced
}
