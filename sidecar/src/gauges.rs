//! How the sidecar stands, for whoever watches it.

use std::sync::Arc;

use picket_telemetry::Telemetry;

use crate::audit::Spool;
use crate::gateway::Gateway;
use crate::sync::Route;

type Reading = fn(&Gateway, &Route, &Spool) -> i64;

const GAUGES: [(&str, &str, Reading); 5] = [
    ("picket.sidecar.ready", "", |gateway, _, _| gateway.readiness().is_ok().into()),
    ("picket.sidecar.connected", "", |_, route, _| (route.settled.is_cancelled() && route.is_open()).into()),
    ("picket.sidecar.policy", "", |gateway, _, _| gateway.policy().map_or(0, |policy| policy.number.cast_signed())),
    ("picket.sidecar.lease.remaining", "s", |gateway, _, _| gateway.lease_left() / 1000),
    ("picket.sidecar.audit.backlog", "{record}", |_, _, spool| {
        spool.last().saturating_sub(*spool.stored.borrow()).cast_signed()
    }),
];

pub fn watch(telemetry: &mut Telemetry, gateway: &Arc<Gateway>, route: &Arc<Route>, spool: &Arc<Spool>) {
    let Some(meter) = telemetry.meter() else { return };
    for (name, unit, read) in GAUGES {
        let (gateway, route, spool) = (gateway.clone(), route.clone(), spool.clone());
        let gauge = meter.i64_observable_gauge(name).with_unit(unit);
        gauge.with_callback(move |it| it.observe(read(&gateway, &route, &spool), &[])).build();
    }
    let gateway = gateway.clone();
    telemetry.serve(move || gateway.readiness());
}
