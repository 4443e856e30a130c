//! A question in an alert of macOS's.

use std::process::{Command, Output};

/// The first button is the one that Enter presses. `runModal` counts the buttons from 1000.
const SCRIPT: &str = "ObjC.import('Cocoa');
function run(buttons) {
  const bytes = $.NSFileHandle.fileHandleWithStandardInput.readDataToEndOfFile;
  const view = $.NSTextView.scrollableTextView;
  view.frame = $.NSMakeRect(0, 0, 640, 400);
  view.documentView.string = $.NSString.alloc.initWithDataEncoding(bytes, $.NSUTF8StringEncoding);
  view.documentView.editable = false;
  const application = $.NSApplication.sharedApplication;
  application.setActivationPolicy($.NSApplicationActivationPolicyAccessory);
  application.activateIgnoringOtherApps(true);
  const alert = $.NSAlert.alloc.init;
  alert.messageText = 'Picket';
  alert.accessoryView = view;
  buttons.forEach(button => alert.addButtonWithTitle(button));
  return buttons[Number(alert.runModal) - 1000];
}";

/// It reads the text from its input, and prints the button that is pressed.
pub fn command(no: &str, choices: &[&str]) -> Command {
    let mut command = Command::new("/usr/bin/osascript");
    command.args(["-l", "JavaScript", "-e", SCRIPT, no]).args(choices);
    command
}

pub fn was_shown(output: &Output) -> bool {
    output.status.success()
}
