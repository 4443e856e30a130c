//! The ways in which systems confine a command.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Confinement {
    /// Linux's user and mount namespaces.
    Namespaces,
    /// A profile for macOS's `sandbox-exec`.
    Seatbelt,
    Unavailable,
}
