//! Adds the sidecar to a pod, with no I/O. Whatever has Picket's names is replaced, never believed, so a second pass
//! changes nothing and a forged sidecar does not stand.

mod asked;
mod config;
mod fences;
mod parts;

use picket_proto::text_at;
use serde_json::{Value, json};

use self::asked::Asked;
pub use self::config::Config;
pub use self::parts::CA_CONFIG_MAP;

const SIDECAR: &str = "picket-sidecar";
const LOCK: &str = "picket-lock";
/// Of every volume that is added.
const VOLUME_PREFIX: &str = "picket-sidecar-";

fn list<'a>(value: &'a Value, path: &str) -> &'a [Value] {
    value.pointer(path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn set(object: &mut Value, key: &str, items: impl Iterator<Item = Value>) {
    object.as_object_mut().map(|object| object.insert(key.into(), items.collect()));
}

/// Those that the pod's author wrote.
fn theirs<'a>(spec: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    list(spec, key).iter().filter(|it| ![SIDECAR, LOCK].contains(&text_at(it, "/name")))
}

/// A LimitRange fills in the amounts that ours lack, before the second pass.
fn with_defaults(mut own: Value, spec: &Value) -> Value {
    let earlier = list(spec, "/initContainers").iter().find(|it| it.get("name") == own.get("name"));
    if let (Some(mut merged), Some(resources)) =
        (earlier.and_then(|it| it.get("resources").cloned()), own.get_mut("resources"))
    {
        json_patch::merge(&mut merged, resources);
        *resources = merged;
    }
    own
}

/// Takes a pod or a pod template, and returns false if it has opted out. `is_locked` is its namespace's word. With no
/// `ca_digest`, the pod takes that from [`CA_CONFIG_MAP`].
pub fn pod(pod: &mut Value, config: &Config, ca_digest: Option<&str>, is_locked: bool) -> Result<bool, String> {
    let Some(asked) = Asked::read(pod, is_locked)? else { return Ok(false) };
    let spec =
        pod.get_mut("spec").filter(|spec| !list(spec, "/containers").is_empty()).ok_or("it has no containers")?;
    fences::check(spec, &asked, config)?;
    let old = spec.clone();
    let informed = |container: &Value| {
        let (mut container, own) = (container.clone(), list(container, "/env"));
        let given = parts::variables(asked.lock)
            .into_iter()
            .filter(|(name, _)| own.iter().all(|it| text_at(it, "/name") != *name));
        // They go first, so that the container's own can refer to them.
        set(
            &mut container,
            "env",
            given.map(|(name, value)| json!({"name": name, "value": value})).chain(own.iter().cloned()),
        );
        container
    };
    let grace = old.get("terminationGracePeriodSeconds").and_then(Value::as_u64).unwrap_or(30);
    let own =
        asked.lock.then(|| parts::lock(config)).into_iter().chain([parts::sidecar(config, &asked, ca_digest, grace)]);
    let own = own.map(|it| with_defaults(it, &old));
    set(spec, "initContainers", own.chain(theirs(&old, "/initContainers").map(informed)));
    set(spec, "containers", list(&old, "/containers").iter().map(informed));
    let volumes = list(&old, "/volumes").iter().filter(|it| !text_at(it, "/name").starts_with(VOLUME_PREFIX)).cloned();
    set(spec, "volumes", volumes.chain(parts::volumes(config, &asked)));
    let pulls = list(&old, "/imagePullSecrets");
    let more: Vec<_> =
        config.image_pull_secrets.iter().map(|name| json!({"name": name})).filter(|it| !pulls.contains(it)).collect();
    if !more.is_empty() {
        set(spec, "imagePullSecrets", pulls.iter().cloned().chain(more));
    }
    Ok(true)
}

/// Injects every pod template of a manifest, and returns how many it had.
pub fn manifest(
    object: &mut Value,
    config: &Config,
    ca_digest: Option<&str>,
    is_locked: bool,
) -> Result<usize, String> {
    let path = match text_at(object, "/kind") {
        "Pod" => "",
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => "/spec/template",
        "CronJob" => "/spec/jobTemplate/spec/template",
        "PodTemplate" => "/template",
        "List" => {
            let items = object.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            return items.map(|item| manifest(item, config, ca_digest, is_locked)).sum();
        }
        _ => return Ok(0),
    };
    let name = format!("{} {}", text_at(object, "/kind"), text_at(object, "/metadata/name"));
    let template = object.pointer_mut(path).ok_or("it has no pod template".into());
    template
        .and_then(|it| pod(it, config, ca_digest, is_locked))
        .map(usize::from)
        .map_err(|why| format!("{name}: {why}"))
}

#[cfg(test)]
mod tests;
