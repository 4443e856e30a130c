//! Questions that the person answers in their own browser, because their client cannot ask them.
//!
//! A page's link goes only to the browser and works once, so no MCP message leads to the page. It is an argument of
//! the browser's opener, though, so a process that can list this machine's processes could follow it first.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use picket_platform::desktop;
use picket_proto::grpc::Approval;
use picket_proto::token;
use tokio::sync::watch;
use tokio::time::timeout;

use super::approval_queue::ApprovalRequest;
use super::consent::ConsentRequest;
use crate::clock::Deadline;
use crate::limits;

pub const LINK_PATH: &str = "/open/";
/// A call waits this long for the person. Most clients give up at 60 s.
const ANSWER_WAIT: Duration = Duration::from_secs(45);
/// Pages that have just been opened and have no answer yet.
const MAX_FRESH_PAGES: usize = 3;

/// What a page shows.
#[derive(Clone)]
pub struct Prompt {
    pub message: String,
    /// What the person may have remembered.
    pub offer: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Approved { is_to_be_remembered: bool },
    Declined,
}

struct Question {
    /// A digest of all that the answer is bound to.
    call: String,
    /// Its caller, server and tool.
    about: Approval,
    consent: ConsentRequest,
    prompt: Prompt,
    /// The digest of the secret in the link, until that is used.
    link: Option<String>,
    /// The secret in the page's address.
    page: String,
    verdict: watch::Sender<Option<Verdict>>,
    /// Until then, making the call again opens no other page.
    fresh: Deadline,
    expires: Deadline,
}

/// Where a call stands with its person.
pub(super) enum Outcome {
    Approved {
        consent: ConsentRequest,
        is_to_be_remembered: bool,
    },
    Declined,
    Unanswered,
    TooMany,
    /// No browser could be started.
    NoBrowser,
}

/// A question that a call waits on.
struct Asked {
    page: String,
    verdict: watch::Receiver<Option<Verdict>>,
    /// The link to open, unless a page has just been opened or answered.
    link: Option<String>,
}

pub struct OwnApprovals {
    /// Of the pages.
    origin: String,
    /// Oldest first.
    questions: Mutex<Vec<Question>>,
}

impl Question {
    fn is_answered(&self) -> bool {
        self.verdict.borrow().is_some()
    }

    fn is_fresh(&self) -> bool {
        !self.is_answered() && !self.fresh.has_passed()
    }
}

/// Fails if the browser cannot be started. Some openers run for as long as the browser does.
async fn open_browser(url: &str) -> Result<(), ()> {
    let status = tokio::process::Command::from(desktop::link_opener())
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(drop)?
        .wait()
        .await;
    status.is_ok_and(|status| status.success()).then_some(()).ok_or(())
}

impl OwnApprovals {
    pub fn new(origin: String) -> Arc<Self> {
        Arc::new(Self {
            origin,
            questions: Mutex::default(),
        })
    }

    /// Spends the answer to exactly this call, or else asks and waits a while.
    pub(super) async fn ask(&self, request: &ApprovalRequest<'_>, prompt: Prompt) -> Outcome {
        let Some(mut asked) = self.find_or_add(request, prompt) else {
            return Outcome::TooMany;
        };
        let until_browser_fails = async {
            if let Some(link) = &asked.link
                && open_browser(link).await.is_err()
            {
                return;
            }
            std::future::pending().await
        };
        tokio::select! {
            _ = timeout(ANSWER_WAIT, asked.verdict.wait_for(Option::is_some)) => {}
            () = until_browser_fails => {
                self.questions.lock().retain(|question| question.page != asked.page);
                return Outcome::NoBrowser;
            }
        }
        self.spend(&asked.page)
    }

    /// None if too many pages are open.
    fn find_or_add(&self, request: &ApprovalRequest<'_>, prompt: Prompt) -> Option<Asked> {
        let call = request.digest();
        let mut questions = self.questions.lock();
        questions.retain(|question| !question.expires.has_passed());
        let has_room = questions.iter().filter(|question| question.is_fresh()).count() < MAX_FRESH_PAGES;
        let is_same = |question: &Question| question.call == call && question.consent.covers(request.consent);
        if !questions.iter().any(is_same) {
            if !has_room {
                return None;
            }
            if questions.len() >= limits::APPROVALS_PER_CALLER {
                questions.remove(0);
            }
            questions.push(Question {
                call: call.clone(),
                about: request.about(),
                consent: request.consent.clone(),
                prompt,
                link: None,
                page: token::random_id::<32>(),
                verdict: watch::Sender::new(None),
                fresh: Deadline::after(Duration::ZERO),
                expires: Deadline::after(limits::APPROVAL_LIFETIME),
            });
        }
        let question = questions.iter_mut().find(|question| is_same(question))?;
        let mut link = None;
        if has_room && !question.is_answered() && !question.is_fresh() {
            let secret = token::random_id::<32>();
            question.link = Some(token::digest(&secret));
            question.fresh = Deadline::after(ANSWER_WAIT);
            link = Some(format!("{}{LINK_PATH}{secret}", self.origin));
        }
        Some(Asked {
            page: question.page.clone(),
            verdict: question.verdict.subscribe(),
            link,
        })
    }

    /// A yes is good for one call. A no stands until the question expires, so that the agent cannot ask again and again.
    fn spend(&self, page: &str) -> Outcome {
        let mut questions = self.questions.lock();
        let is_live = |question: &Question| question.page == page && !question.expires.has_passed();
        let Some(index) = questions.iter().position(is_live) else {
            return Outcome::Unanswered;
        };
        let verdict = questions.get(index).and_then(|question| *question.verdict.borrow());
        match verdict {
            Some(Verdict::Approved { is_to_be_remembered }) => Outcome::Approved {
                consent: questions.remove(index).consent,
                is_to_be_remembered,
            },
            Some(Verdict::Declined) => Outcome::Declined,
            None => Outcome::Unanswered,
        }
    }

    /// Spends a link, and returns the secret of its page.
    pub fn follow_link(&self, secret: &str) -> Option<String> {
        let digest = Some(token::digest(secret));
        let mut questions = self.questions.lock();
        let question = questions.iter_mut().find(|question| question.link == digest)?;
        question.link = None;
        Some(question.page.clone())
    }

    fn with_open<T>(&self, page: &str, read: impl FnOnce(&Question) -> T) -> Option<T> {
        let digest = token::digest(page);
        let questions = self.questions.lock();
        let question = questions
            .iter()
            .find(|question| token::digest(&question.page) == digest)?;
        (!question.is_answered() && !question.expires.has_passed()).then(|| read(question))
    }

    /// None unless the question is still open.
    pub fn prompt(&self, page: &str) -> Option<Prompt> {
        self.with_open(page, |question| question.prompt.clone())
    }

    /// Returns whether the question was still open.
    pub fn answer(&self, page: &str, verdict: Verdict) -> bool {
        self.with_open(page, |question| question.verdict.send_replace(Some(verdict)))
            .is_some()
    }

    pub fn void_unless(&self, is_usable: impl Fn(&Approval) -> bool) {
        self.questions.lock().retain(|question| is_usable(&question.about));
    }
}
