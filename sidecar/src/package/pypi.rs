//! Locks, installs and starts a package from PyPI.
//!
//! Once a package is in an environment, starting that environment's Python runs the package's `.pth` files. So nothing
//! here starts it after the install.

use std::fs;
use std::path::{Path, PathBuf};

use picket_platform::process::find_program;
use picket_proto::lock::{Lock, PypiLock};

use super::store::{Launch, Runtime};
use super::tool::{FetchError, Tool, Tools};

/// A lock holds for the first of these that its packages allow, and for every later one.
const PYTHONS: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
const ENVIRONMENT: &str = "venv";
const PRINT_PATHS: &str = "import json, os, sys; \
    print(json.dumps([os.path.realpath(path) for path in (sys._base_executable, sys.base_prefix)]))";

fn uv() -> Result<Tool, FetchError> {
    Ok(Tool::find("uv", "uv")?.with_mismatch("Hash mismatch"))
}

/// Building from source runs a package's code, so it counts as an install script.
async fn uv_pip(tools: &Tools<'_>, arguments: &[&str]) -> Result<String, FetchError> {
    let mut words = [&["pip"], arguments, &["--quiet", "--color=never"]].concat();
    match tools.scripts {
        Some(scripts) => tools.run_scripts(&uv()?, &words, scripts).await,
        None => {
            words.push("--no-build");
            tools.run(&uv()?, &words).await
        }
    }
}

pub async fn resolve(tools: &Tools<'_>, name: &str, range: &str) -> Result<Lock, FetchError> {
    fs::write(tools.folder.join("requirements.in"), format!("{name}{range}\n"))?;
    let mut failure = FetchError::new("it runs on no version of Python");
    for python in PYTHONS {
        let arguments = [
            "compile",
            "requirements.in",
            "--output-file=requirements.txt",
            "--universal",
            "--generate-hashes",
            "--no-header",
            "--no-annotate",
            "--python-version",
            python,
        ];
        match uv_pip(tools, &arguments).await {
            Ok(_) => {
                let text = fs::read_to_string(tools.folder.join("requirements.txt"))?;
                return Ok(PypiLock::read(name, python, &text)?);
            }
            Err(error) if error.detail.contains("No solution found") => failure = error,
            Err(error) => return Err(error),
        }
    }
    Err(failure)
}

pub async fn install(tools: &Tools<'_>, lock: &PypiLock) -> Result<Runtime, FetchError> {
    let runtime = find_python(tools, &lock.python).await?;
    let python = Tool::at(runtime.program.clone());
    tools
        .run(&python, &["-I", "-m", "venv", "--without-pip", ENVIRONMENT])
        .await?;
    fs::write(tools.folder.join("requirements.txt"), lock.file())?;
    let environment = format!("--python={}", tools.folder.join(ENVIRONMENT).display());
    // uv's cache holds files that are already unpacked, and does not check them again.
    let arguments = [
        "sync",
        "requirements.txt",
        &environment,
        "--require-hashes",
        "--no-cache",
        "--link-mode=copy",
        "--no-compile-bytecode",
    ];
    uv_pip(tools, &arguments).await?;
    // This only makes each start quicker, and it fails for any file that is not meant to be imported.
    _ = tools
        .run(&python, &["-I", "-m", "compileall", "-qq", ENVIRONMENT])
        .await;
    Ok(runtime)
}

/// The Python that uv chooses, without the links and stand-ins that lead to it.
async fn find_python(tools: &Tools<'_>, oldest: &str) -> Result<Runtime, FetchError> {
    let wanted = format!("--python=>={oldest}");
    let arguments = [
        "run",
        "--quiet",
        "--no-project",
        &wanted,
        "python",
        "-I",
        "-c",
        PRINT_PATHS,
    ];
    let missing = |detail: String| FetchError {
        reason: format!("its package needs Python {oldest} or later; install it"),
        detail,
    };
    let printed = tools.run(&uv()?, &arguments).await;
    let printed = printed.map_err(|error| missing(error.detail))?;
    let (program, prefix): (PathBuf, PathBuf) =
        serde_json::from_str(&printed).map_err(|error| missing(error.to_string()))?;
    Ok(Runtime {
        program,
        libraries: Some(prefix),
    })
}

pub fn launch(folder: &Path, name: &str) -> Option<Launch> {
    // Windows has the second.
    let scripts = ["bin", "Scripts"].map(|scripts| folder.join(ENVIRONMENT).join(scripts));
    let scripts = scripts.into_iter().find(|scripts| scripts.is_dir())?;
    let program = find_program(name.as_ref(), Some(&std::env::join_paths([&scripts]).ok()?))?;
    program.starts_with(&scripts).then(|| Launch {
        words: vec![program],
        search_path: vec![scripts.clone()],
    })
}
