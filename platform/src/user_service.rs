//! The description of a program that runs whenever its user is signed in.

use std::path::PathBuf;

#[derive(Debug, Clone)]
pub struct UserService {
    /// Letters, digits, `-`, `_` and `.`, starting with a letter or digit.
    pub name: String,
    pub description: String,
    /// An absolute path.
    pub program: PathBuf,
    pub arguments: Vec<String>,
}
