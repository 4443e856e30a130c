//! The lab, which exists only under `picket up`. Each run is `picket tour` or `picket cases`, which starts its own
//! Picket.

pub(super) mod cases;
pub(super) mod screen;
pub(super) mod tour;

use std::process::Stdio;

use picket_domain::model::AuditRow;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::pages::prelude::*;
use crate::options::local::{Case, Local};

/// Only one run at a time, since each starts a Postgres.
static RUN_PERMIT: Semaphore = Semaphore::const_new(1);

/// How an attack came out, by what a server received or the agent got.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub got_through: bool,
    pub evidence: String,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub case: Case,
    pub holds: bool,
    pub on: Vec<Seen>,
    pub off: Vec<Seen>,
    /// The runs against hardened servers, with every defence off.
    pub hardened: Vec<Seen>,
    /// Why it could not be run.
    pub error: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub story: String,
    pub tool: String,
    pub arguments: serde_json::Value,
    /// The questions that the person was asked.
    pub asked: Vec<String>,
    pub person_agrees: bool,
    /// The servers that received the call.
    pub reached: Vec<String>,
    pub is_ok: bool,
    pub reply: String,
}

impl Step {
    /// Whether it went another way than in another run. Ids, times and ports differ in every run, and do not count.
    pub fn differs_from(&self, other: &Self) -> bool {
        let gist = |step: &Self| {
            let words = step.reply.split(|character: char| !character.is_alphanumeric());
            let plain = words.filter(|word| !word.contains(|it: char| it.is_ascii_digit()) && !is_hex_id(word));
            (
                step.is_ok,
                step.asked.len(),
                step.reached.clone(),
                plain.collect::<String>(),
            )
        };
        gist(self) != gist(other)
    }
}

fn is_hex_id(word: &str) -> bool {
    word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tour {
    /// Each one's name and description, as the model sees them.
    pub tools: Vec<[String; 2]>,
    pub steps: Vec<Step>,
    /// A heading, and a server's own log.
    pub received: Vec<[String; 2]>,
    pub records: Vec<AuditRow>,
}

fn local_options(request: &PageRequest) -> Result<&Local> {
    request
        .console
        .local
        .as_ref()
        .ok_or_else(|| Error::NotFound("the lab is there only under `picket up`".into()))
}

/// Runs `picket` with these arguments, and reads its JSON. The run goes on if the browser leaves, so that it cleans up
/// after itself.
async fn run<T: DeserializeOwned>(request: &PageRequest, arguments: &[&str]) -> Result<T> {
    local_options(request)?;
    request.actor.authorize::<can::RunLab>()?;
    let permit = RUN_PERMIT
        .try_acquire()
        .map_err(|_| Error::Conflict("the lab is in use; try again in a few seconds".into()))?;
    let failed = |why: std::io::Error| Error::Internal(format!("the lab cannot be run: {why}"));
    let mut command = tokio::process::Command::new(std::env::current_exe().map_err(failed)?);
    let inherited = ["PATH", "HOME", "TMPDIR"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    command
        .args(arguments)
        .arg("--json")
        .env_clear()
        .envs(inherited)
        .stdin(Stdio::null());
    let task = tokio::spawn(async move {
        let output = command.output().await;
        drop(permit);
        output
    });
    let output = task.await.map_err(|why| failed(why.into()))?.map_err(failed)?;
    serde_json::from_slice(&output.stdout).map_err(|_| Error::Internal(String::from_utf8_lossy(&output.stderr).into()))
}

fn page(request: &PageRequest, about: &str, body: Markup) -> Result<Reply> {
    local_options(request)?;
    let tabs = [
        ("/console/lab", "Defences"),
        ("/console/lab/cases", "OWASP Top 10"),
        ("/console/lab/screen", "The screen"),
    ];
    let tabs = html! {
        div.choices {
            @for (path, name) in tabs {
                a href=(path) aria-current=[(request.path == path).then_some("true")] { (name) }
            }
        }
    };
    Ok(Page::new("Lab", body).about(about).controls(tabs).into())
}
