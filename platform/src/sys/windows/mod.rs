//! Windows 10 and later.

pub mod clock;
pub mod desktop;
pub mod dialog;
pub mod files;
pub mod net;
pub mod process;
pub mod service;
pub mod tree;
pub mod user;

pub const CONFINEMENT: crate::confinement::Confinement = crate::confinement::Confinement::Unavailable;
