//! Stands for Linux's `isolation` on a system that has no mount namespaces.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::bail;
use tokio::process::Command;

use crate::hidden::Hidden;

pub const MAP_FLAG: &str = "--map-parent";
const UNSUPPORTED: &str = "only Linux has mount namespaces";

pub fn map_parent_ids() -> anyhow::Result<()> {
    bail!(UNSUPPORTED)
}

pub fn hide(_: &Hidden) -> anyhow::Result<()> {
    bail!(UNSUPPORTED)
}

pub fn seal() -> anyhow::Result<()> {
    bail!(UNSUPPORTED)
}

pub fn hide_more(_: &Hidden) -> anyhow::Result<()> {
    bail!(UNSUPPORTED)
}

pub fn open_grant(_: &Path) -> anyhow::Result<File> {
    bail!(UNSUPPORTED)
}

pub enum Namespaces {}

impl Namespaces {
    pub fn open(_: u32) -> io::Result<Self> {
        Err(io::Error::other(UNSUPPORTED))
    }

    pub fn pass_to(&self, _: &mut Command) -> io::Result<()> {
        match *self {}
    }
}
