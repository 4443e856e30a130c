use picket_proto::policy::Defence;

/// Why a request was stopped. The reason reaches the model, so it holds neither a protected value
/// nor any text that a server wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub defence: Defence,
    pub reason: String,
}

impl Refusal {
    pub fn new(defence: Defence, reason: impl Into<String>) -> Self {
        Self { defence, reason: reason.into() }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Refused by Picket ({}): {}.", self.defence, self.reason)
    }
}
