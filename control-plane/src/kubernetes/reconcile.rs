//! Brings the registry in line with the cluster's objects. Each spec is applied once, when it is new, so that nothing
//! that a person has since rejected or rolled back is applied again.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource as _, ResourceExt};
use picket_domain::error::Error;
use picket_domain::registry::{Document, Kind, Pace, Resource};
use picket_proto::names::TeamName;
use picket_proto::{to_json, token};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::crds::{Definition, GROUP};
use super::status::{self, RESYNC, Status};
use crate::service::{Adoption, Leadership, Managed, Service};

/// The least time between two passes.
const MIN_PASS_INTERVAL: Duration = Duration::from_millis(500);
/// The most time between two passes, since a sunset comes with no event.
const MAX_PASS_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const LEADERSHIP_TIMEOUT: Duration = Duration::from_secs(10);

/// A kind, a name, and a namespace or nothing.
type Key = (Kind, String, String);

/// One of Picket's objects in the cluster.
struct ClusterObject {
    definition: Definition,
    manifest: DynamicObject,
    /// The team of its namespace.
    team: Option<TeamName>,
    /// The uid of its CustomResourceDefinition.
    origin: String,
    /// A hash of its spec and Picket's annotations.
    digest: String,
    pace: Pace,
    /// Its spec, or why the registry will not take it.
    wanted: Result<Resource, String>,
}

impl ClusterObject {
    fn read(definition: Definition, manifest: DynamicObject, origin: &str, teams: &BTreeMap<String, TeamName>) -> Self {
        let spec = manifest.data.get("spec").unwrap_or(&Value::Null);
        let document = Document::of_object(definition.kind, &manifest.name_any(), manifest.annotations(), spec);
        let pace = document
            .as_ref()
            .map(|document| document.pace.clone())
            .unwrap_or_default();
        let mut contents = to_json(&(spec, manifest.annotations().get(RESYNC)));
        if pace != Pace::Plain {
            contents.push_str(&to_json(&pace));
        }
        let namespace = manifest.namespace();
        let team = namespace.as_ref().and_then(|namespace| teams.get(namespace)).cloned();
        // An object whose namespace goes to another team is applied again, as that team's.
        contents.extend(team.as_ref().map(TeamName::as_str));
        let wanted = document.and_then(|Document { resource, .. }| match (&namespace, &team) {
            (None, _) => Ok(resource),
            (Some(namespace), None) => Err(format!("no Team has {namespace} among its `namespaces`")),
            (_, Some(team)) if resource.owner().is_some_and(|owner| owner != team) => {
                Err(format!("spec.owner: this namespace is of team {team}"))
            }
            _ => Ok(resource),
        });
        Self {
            definition,
            manifest,
            team,
            origin: origin.into(),
            digest: token::digest(contents),
            pace,
            wanted,
        }
    }

    fn key(&self) -> Key {
        (
            self.definition.kind,
            self.manifest.name_any(),
            self.manifest.namespace().unwrap_or_default(),
        )
    }

    fn adoption(&self) -> Option<Adoption<'_>> {
        let document = Document {
            pace: self.pace.clone(),
            ..self.wanted.clone().ok()?.into()
        };
        Some(Adoption {
            document,
            origin: &self.origin,
            digest: &self.digest,
        })
    }
}

struct Reconciler {
    client: Client,
    service: Service,
    recorder: Recorder,
}

pub async fn run(client: Client, service: Service) {
    let reconciler = Reconciler {
        recorder: Recorder::new(client.clone(), "picket".into()),
        client,
        service,
    };
    let mut last_error = String::new();
    let log_if_new = |error: &anyhow::Error, _| {
        let text = format!("{error:#}");
        if text != last_error {
            tracing::warn!("the cluster's objects are not being applied: {text}");
            last_error = text;
        }
    };
    let retries = ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times();
    _ = (|| reconciler.lead()).retry(retries).notify(log_if_new).await;
}

/// Notifies `due` when the registry changes. Fails once another replica may have taken over.
async fn follow_registry(mut leadership: Leadership, due: &Notify) -> anyhow::Result<Infallible> {
    let mut previous = None;
    let mut notified_at = Instant::now();
    loop {
        let mark = Some(tokio::time::timeout(LEADERSHIP_TIMEOUT, leadership.change_counter()).await??);
        if mark != previous || notified_at.elapsed() > MAX_PASS_INTERVAL {
            previous = mark;
            notified_at = Instant::now();
            due.notify_one();
        }
        sleep(MIN_PASS_INTERVAL).await;
    }
}

impl Reconciler {
    fn api(&self, definition: Definition) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &definition.resource())
    }

    /// Becomes the one replica that reconciles, and does so until something fails.
    async fn lead(&self) -> anyhow::Result<Infallible> {
        let leadership = self.service.lead().await?;
        let due = Notify::new();
        tracing::info!("this replica applies the cluster's objects");
        let watches = Definition::all().map(|definition| {
            watcher(self.api(definition), watcher::Config::default())
                .default_backoff()
                .boxed()
        });
        let watching = futures_util::stream::select_all(watches).for_each(async |_| due.notify_one());
        let passes = async {
            loop {
                due.notified().await;
                self.pass().await?;
                sleep(MIN_PASS_INTERVAL).await;
            }
        };
        tokio::select! {
            result = passes => result,
            result = follow_registry(leadership, &due) => result,
            () = watching => anyhow::bail!("the watch has ended"),
        }
    }

    /// The uid of the cluster's kube-system namespace.
    async fn cluster(&self) -> kube::Result<String> {
        let namespace = Api::<Namespace>::all(self.client.clone())
            .get_metadata("kube-system")
            .await?;
        Ok(namespace.uid().unwrap_or_default())
    }

    /// Every object, and the uid of each definition. They are read afresh, since a stale list would withdraw what is
    /// missing from it.
    async fn list(&self, teams: &BTreeMap<String, TeamName>) -> kube::Result<(Vec<ClusterObject>, Vec<String>)> {
        let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
        let mut objects = Vec::new();
        let mut origins = Vec::new();
        for definition in Definition::all() {
            let name = format!("{}.{GROUP}", definition.resource().plural);
            let Some(origin) = definitions.get_metadata_opt(&name).await?.and_then(|found| found.uid()) else {
                continue;
            };
            let listed = self.api(definition).list(&ListParams::default()).await?;
            objects.extend(
                listed
                    .into_iter()
                    .map(|object| ClusterObject::read(definition, object, &origin, teams)),
            );
            origins.push(origin);
        }
        Ok((objects, origins))
    }

    /// Also notes their cluster, so that they are known to be deleted even if their definition is.
    async fn managed(&self, cluster: &str, origins: &[String]) -> Result<BTreeMap<Key, Managed>, Error> {
        let origins: Vec<_> = origins.iter().map(String::as_str).collect();
        self.service.note_cluster(cluster, &origins).await?;
        let keyed = |managed: Managed| ((managed.kind, managed.name.clone(), managed.namespace.clone()), managed);
        Ok(self.service.managed().await?.into_iter().map(keyed).collect())
    }

    async fn pass(&self) -> anyhow::Result<()> {
        let cluster = self.cluster().await.map_err(super::api_error)?;
        let teams = self.service.teams_by_namespace().await?;
        let (mut objects, origins) = self.list(&teams).await.map_err(super::api_error)?;
        let mut managed = self.managed(&cluster, &origins).await?;
        let mut new: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for object in &mut objects {
            let previous = managed.remove(&object.key());
            let is_new =
                previous.is_none_or(|previous| previous.digest != object.digest || previous.origin != object.origin);
            if object.wanted.is_ok() && is_new {
                new.entry(object.manifest.namespace()).or_default().push(object);
            }
        }
        for of_namespace in new.into_values() {
            self.apply(of_namespace).await?;
        }
        // What is left has no object. In another cluster, that does not mean that it has been deleted.
        for deleted in managed
            .values()
            .rev()
            .filter(|left| left.cluster.as_ref() == Some(&cluster))
        {
            self.service.withdraw(deleted).await?;
        }
        let managed = self.managed(&cluster, &origins).await?;
        for object in &objects {
            if let Err(error) = self.write_status(object, managed.get(&object.key())).await {
                let (kind, name, _) = object.key();
                tracing::warn!("cannot write the status of {kind} {name}: {}", super::api_error(error));
            }
        }
        Ok(())
    }

    /// Applies one namespace's objects together, and returns the registry's refusal, if any.
    async fn try_apply(&self, objects: &[&mut ClusterObject]) -> Result<Option<String>, Error> {
        let namespace = objects
            .first()
            .and_then(|object| object.manifest.metadata.namespace.as_deref().zip(object.team.as_ref()));
        let adoptions = objects.iter().filter_map(|object| object.adoption());
        match self.service.adopt(adoptions.collect(), namespace).await {
            Ok(()) => Ok(None),
            Err(error @ (Error::Database(_) | Error::Internal(_))) => Err(error),
            Err(refusal) => Ok(Some(refusal.to_string().replace("nothing was applied:\n", ""))),
        }
    }

    /// Applies the objects together, since they may name each other. Those that a refusal blames are then tried one by
    /// one, since it may blame both sides of a clash.
    async fn apply(&self, mut objects: Vec<&mut ClusterObject>) -> Result<(), Error> {
        let mut blamed = Vec::new();
        while objects.len() > 1 {
            let Some(refusal) = self.try_apply(&objects).await? else {
                objects.clear();
                break;
            };
            let is_blamed = |object: &mut &mut ClusterObject| {
                refusal.lines().any(|line| {
                    line.starts_with(&format!("{} {}: ", object.definition.kind, object.manifest.name_any()))
                })
            };
            let count = blamed.len();
            blamed.extend(objects.extract_if(.., is_blamed));
            if blamed.len() == count {
                break;
            }
        }
        objects.extend(blamed);
        objects.sort_by_key(|object| (object.definition.kind, object.manifest.creation_timestamp()));
        for mut object in objects {
            if let Some(refusal) = self.try_apply(std::slice::from_mut(&mut object)).await? {
                object.wanted = Err(refusal);
            }
        }
        Ok(())
    }

    async fn write_status(
        &self,
        ClusterObject {
            definition,
            manifest: object,
            wanted,
            ..
        }: &ClusterObject,
        managed: Option<&Managed>,
    ) -> kube::Result<()> {
        let old = object
            .data
            .get("status")
            .and_then(|status| Status::deserialize(status).ok())
            .unwrap_or_default();
        let wanted = wanted.as_ref().map_err(String::as_str);
        let generation = object.metadata.generation.unwrap_or_default();
        let new = status::of(wanted, managed, generation, &old, crate::clock::now());
        if new == old {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"status": new}));
        let resource = definition.resource();
        let api: Api<DynamicObject> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), &namespace, &resource),
            None => self.api(*definition),
        };
        api.patch_status(&object.name_any(), &PatchParams::default(), &patch)
            .await?;
        for condition in new.conditions.into_iter().filter(|condition| condition.is_new(&old)) {
            let type_ = if condition.is_true() {
                EventType::Normal
            } else {
                EventType::Warning
            };
            // The recorder folds events that differ only in their note into the first.
            let action = format!("{}-{:.8}", condition.kind, token::digest(&condition.message));
            let event = Event {
                type_,
                reason: condition.reason,
                note: Some(condition.message),
                action,
                secondary: None,
            };
            self.recorder.publish(&event, &object.object_ref(&resource)).await?;
        }
        Ok(())
    }
}
