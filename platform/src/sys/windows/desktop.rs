//! The desktop conventions of Windows.

use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::process::CREATE_NO_WINDOW;

/// The script takes the text from variables, so that none of it is run. The message goes when the script ends.
const POWERSHELL_SCRIPT: &str = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
    $icon = New-Object System.Windows.Forms.NotifyIcon; \
    $icon.Icon = [System.Drawing.SystemIcons]::Information; \
    $icon.Visible = $true; \
    $icon.ShowBalloonTip(15000, $env:PICKET_TITLE, $env:PICKET_BODY, 'Info'); \
    Start-Sleep 15; \
    $icon.Dispose()";

/// Unlike `cmd /c start`, this reads no character of the link as a command.
pub fn link_opener() -> Command {
    let mut command = Command::new("rundll32.exe");
    command.arg("url.dll,FileProtocolHandler");
    command
}

pub fn settings_folder(home: &Path) -> PathBuf {
    named_folder("APPDATA").unwrap_or_else(|| home.join(r"AppData\Roaming"))
}

/// The folder for data that stays on this machine.
pub fn local_folder(home: &Path) -> PathBuf {
    named_folder("LOCALAPPDATA").unwrap_or_else(|| home.join(r"AppData\Local"))
}

fn named_folder(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable)?;
    (!folder.is_empty()).then(|| folder.into())
}

pub fn package_settings_folder(home: &Path, package: &str) -> Option<PathBuf> {
    let folder = local_folder(home).join("Packages").join(package);
    folder.is_dir().then(|| folder.join(r"LocalCache\Roaming"))
}

pub fn notification(title: &str, body: &str) -> Command {
    let mut command = Command::new("powershell.exe");
    command
        .args(["-NoProfile", "-NonInteractive", "-Command", POWERSHELL_SCRIPT])
        .env("PICKET_TITLE", title)
        .env("PICKET_BODY", body)
        .creation_flags(CREATE_NO_WINDOW);
    command
}
