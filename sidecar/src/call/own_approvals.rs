//! Questions that the person answers in a window on their desktop, because their client cannot ask them.

use std::time::Duration;

use parking_lot::Mutex;
use picket_platform::dialog;
use picket_proto::grpc::Approval;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::approval_queue::ApprovalRequest;
use super::consent::ConsentRequest;
use crate::clock::Deadline;
use crate::limits;

/// A call waits this long for the person. Most clients give up at 60 s.
const ANSWER_WAIT: Duration = Duration::from_secs(45);
const MAX_WINDOWS: usize = 3;
const APPROVE: &str = "Approve";
const REMEMBER: &str = "Approve and remember";

/// What a window shows.
pub struct Prompt {
    pub message: String,
    /// What the person may have remembered.
    pub offer: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Approved { is_to_be_remembered: bool },
    Declined,
    NotShown,
}

struct Question {
    /// A digest of all that the answer is bound to.
    call: String,
    /// Its caller, server and tool.
    about: Approval,
    consent: ConsentRequest,
    state: watch::Receiver<State>,
    expires: Deadline,
    /// The window closes when the question is dropped.
    _window: AbortOnDropHandle<()>,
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
    /// No window could be shown.
    NoDesktop,
}

#[derive(Default)]
pub struct OwnApprovals {
    /// Oldest first.
    questions: Mutex<Vec<Question>>,
}

async fn show(prompt: Prompt) -> State {
    let answer = match &prompt.offer {
        Some(offer) => {
            let text = format!("{}\n\n{REMEMBER}: {offer}", prompt.message);
            dialog::ask(&text, "Decline", &[APPROVE, REMEMBER]).await
        }
        None => dialog::ask(&prompt.message, "Decline", &[APPROVE]).await,
    };
    match answer {
        Ok(Some(choice)) => State::Approved {
            is_to_be_remembered: choice == REMEMBER,
        },
        Ok(None) => State::Declined,
        Err(error) => {
            tracing::warn!("cannot ask on the desktop, so an operator is asked: {error}");
            State::NotShown
        }
    }
}

impl Question {
    fn open(request: &ApprovalRequest<'_>, prompt: Prompt) -> Self {
        let (answer, state) = watch::channel(State::Open);
        let window = tokio::spawn(async move {
            if let Ok(state) = timeout(limits::APPROVAL_LIFETIME, show(prompt)).await {
                answer.send_replace(state);
            }
        });
        Self {
            call: request.digest(),
            about: request.about(),
            consent: request.consent.clone(),
            state,
            expires: Deadline::after(limits::APPROVAL_LIFETIME),
            _window: AbortOnDropHandle::new(window),
        }
    }

    fn state(&self) -> State {
        *self.state.borrow()
    }
}

impl OwnApprovals {
    /// Spends the answer to exactly this call, or else asks and waits a while.
    pub(super) async fn ask(&self, request: &ApprovalRequest<'_>, prompt: Prompt) -> Outcome {
        let Some(mut state) = self.find_or_open(request, prompt) else {
            return Outcome::TooMany;
        };
        _ = timeout(ANSWER_WAIT, state.wait_for(|state| *state != State::Open)).await;
        self.spend(&state)
    }

    /// None if too many windows are open.
    fn find_or_open(&self, request: &ApprovalRequest<'_>, prompt: Prompt) -> Option<watch::Receiver<State>> {
        let call = request.digest();
        let mut questions = self.questions.lock();
        questions.retain(|question| !question.expires.has_passed());
        let is_same = |question: &&Question| question.call == call && question.consent.covers(request.consent);
        if let Some(question) = questions.iter().find(is_same) {
            return Some(question.state.clone());
        }
        let open = questions.iter().filter(|question| question.state() == State::Open);
        if open.count() >= MAX_WINDOWS {
            return None;
        }
        if questions.len() >= limits::APPROVALS_PER_CALLER {
            questions.remove(0);
        }
        let question = Question::open(request, prompt);
        let state = question.state.clone();
        questions.push(question);
        Some(state)
    }

    /// A yes is good for one call. A no stands until the question expires, so that the agent cannot ask again and again.
    fn spend(&self, state: &watch::Receiver<State>) -> Outcome {
        let mut questions = self.questions.lock();
        let is_live = |question: &Question| question.state.same_channel(state) && !question.expires.has_passed();
        let Some(index) = questions.iter().position(is_live) else {
            return Outcome::Unanswered;
        };
        let state = *state.borrow();
        match state {
            State::Approved { is_to_be_remembered } => Outcome::Approved {
                consent: questions.remove(index).consent,
                is_to_be_remembered,
            },
            State::Declined => Outcome::Declined,
            State::Open => Outcome::Unanswered,
            State::NotShown => {
                questions.remove(index);
                Outcome::NoDesktop
            }
        }
    }

    pub fn void_unless(&self, is_usable: impl Fn(&Approval) -> bool) {
        self.questions.lock().retain(|question| is_usable(&question.about));
    }
}
