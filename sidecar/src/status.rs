//! How a sidecar stands, for `picket status`.

use std::sync::Arc;

use picket_proto::laptop::DirectServer;
use picket_proto::policy::Destination;
use picket_proto::time::Time;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::gateway::Gateway;
use crate::laptop::Laptop;
use crate::policy::ActivePolicy;
use crate::sync::ControlPlane;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub person: Option<String>,
    pub profile: Option<String>,
    /// Why every call is refused, if it is.
    pub refusal: Option<String>,
    pub is_connected: bool,
    /// Why the control plane cannot be reached, or has refused this sidecar.
    pub connection_error: Option<String>,
    pub lease_until: Option<Time>,
    /// When local servers stop, if the profile has an offline allowance.
    pub offline_until: Option<Time>,
    pub sign_in_until: Option<Time>,
    pub unsent_records: u64,
    pub servers: Vec<ServerStatus>,
    /// All that is reported of the servers that clients reach directly.
    pub direct: Vec<DirectServer>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub is_local: bool,
    pub state: ServerState,
    /// What is wrong with it, or with some of its tools.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerState {
    Starting,
    Ready,
    Missing,
}

pub struct Sources {
    pub gateway: Arc<Gateway>,
    pub control_plane: Arc<ControlPlane>,
    pub laptop: Option<Arc<Laptop>>,
}

impl Sources {
    /// Reads files.
    pub fn status(&self) -> Status {
        let services = &self.gateway.services;
        let current = &services.policy;
        let active = current.latest();
        let settings = active.as_deref().map(ActivePolicy::settings);
        let laptops = settings.and_then(|settings| settings.laptops.as_ref());
        let owner = current.owner();
        let cut_off = owner
            .as_ref()
            .and_then(|owner| current.disconnects().check_caller(&owner.caller()).err());
        let spool = services.recorder.spool();
        let (_, last_record) = spool.end();
        let time_in = |left| (left > 0).then(|| Time::from_millis(clock::time() + left));
        Status {
            pid: std::process::id(),
            person: owner.as_ref().map(|owner| owner.name.clone()),
            profile: active.as_ref().map(|active| active.policy.profile.to_string()),
            refusal: cut_off.map(|refusal| refusal.reason).or(self.gateway.readiness().err()),
            is_connected: self.control_plane.is_connected(),
            connection_error: self.control_plane.last_error(),
            lease_until: time_in(current.lease_left()),
            offline_until: time_in(current.offline_left()),
            sign_in_until: owner
                .zip(laptops)
                .and_then(|(owner, laptops)| owner.expires_at(laptops)),
            unsent_records: last_record.saturating_sub(*spool.stored.borrow()),
            servers: active.map(|active| self.servers(&active)).unwrap_or_default(),
            direct: self.laptop.iter().flat_map(|laptop| laptop.find_direct()).collect(),
        }
    }

    fn servers(&self, active: &ActivePolicy) -> Vec<ServerStatus> {
        let reports = self.gateway.reports().borrow();
        let mut servers = Vec::new();
        for server in &active.policy.servers {
            let fingerprint = server.entry.fingerprint().to_string();
            let report = reports.get(&server.name);
            let report = report.filter(|report| report.entry_fingerprint == fingerprint);
            let (state, problem) = match (active.usable(server.name.as_str()), report) {
                (Err(refusal), _) => (ServerState::Missing, Some(refusal.reason)),
                (Ok(_), None) => (ServerState::Starting, None),
                (Ok(_), Some(report)) if !report.fault.is_empty() => (ServerState::Missing, Some(report.fault.clone())),
                (Ok(_), Some(report)) if !report.held.is_empty() => {
                    let held = report.held.len();
                    let problem = format!("{held} of its definitions are new or changed, and wait for a review");
                    (ServerState::Ready, Some(problem))
                }
                (Ok(_), Some(_)) => (ServerState::Ready, None),
            };
            servers.push(ServerStatus {
                name: server.name.to_string(),
                is_local: matches!(server.entry.destination, Destination::Local { .. }),
                state,
                problem,
            });
        }
        servers
    }
}
