//! A person's own machine: `picket join`, `leave` and `status`, its service and its shims, and `picket direct`.

pub mod direct;
pub mod join;
pub mod leave;
mod machine;
pub mod service;
pub mod shim;
pub mod status;

/// Another command's flags, as if they had been typed.
fn parse_flags<T: clap::Args>(flags: Vec<std::ffi::OsString>) -> anyhow::Result<T> {
    let command = T::augment_args(clap::Command::new("picket").no_binary_name(true));
    Ok(T::from_arg_matches(&command.try_get_matches_from(flags)?)?)
}
