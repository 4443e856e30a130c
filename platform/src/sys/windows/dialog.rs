//! A question in a form that PowerShell shows.

use std::os::windows::process::CommandExt;
use std::process::{Command, Output};

use super::process::CREATE_NO_WINDOW;

/// The first button is the one that Enter presses.
const SCRIPT: &str = "$ErrorActionPreference = 'Stop'; \
    Add-Type -AssemblyName System.Windows.Forms; \
    $text = [IO.StreamReader]::new([Console]::OpenStandardInput()).ReadToEnd(); \
    $form = [Windows.Forms.Form]@{Text = 'Picket'; Width = 720; Height = 480; TopMost = $true}; \
    $view = [Windows.Forms.TextBox]@{Multiline = $true; ReadOnly = $true; ScrollBars = 'Vertical'; Dock = 'Fill'}; \
    $view.Lines = $text.Split([char]10); \
    $row = [Windows.Forms.FlowLayoutPanel]@{Dock = 'Bottom'; AutoSize = $true}; \
    foreach ($label in $env:PICKET_BUTTONS.Split('|')) { \
        $button = [Windows.Forms.Button]@{Text = $label; AutoSize = $true; DialogResult = 'OK'}; \
        $button.Add_Click({ [Console]::Out.Write($this.Text) }); \
        $row.Controls.Add($button) \
    }; \
    $form.Controls.Add($view); \
    $form.Controls.Add($row); \
    $form.AcceptButton = $row.Controls[0]; \
    [void]$form.ShowDialog()";

/// It reads the text from its input, and prints the button that is pressed.
pub fn command(no: &str, choices: &[&str]) -> Command {
    let mut command = Command::new("powershell.exe");
    command
        .args([
            "-NoProfile",
            "-NonInteractive",
            "-InputFormat",
            "None",
            "-Command",
            SCRIPT,
        ])
        .env("PICKET_BUTTONS", [&[no], choices].concat().join("|"))
        .creation_flags(CREATE_NO_WINDOW);
    command
}

pub fn was_shown(output: &Output) -> bool {
    output.status.success()
}
