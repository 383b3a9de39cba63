//! `manyshake man` and `manyshake completions`, both made from the definition of the flags.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{Write, stdout};

const LAST_SECTIONS: &str = r".SH SIGNALS
.TP
.B SIGHUP
Load the configuration again. A bad one changes nothing.
.TP
.B SIGTERM
Finish what is under way, and exit.
.TP
.B SIGUSR1
Open the access log again.
.TP
.B SIGUSR2
Hand the sockets to a new binary.
.SH EXIT STATUS
0 on success, 1 for a bad file or a failure, and 2 for bad usage.
.SH FILES
.TP
.I /etc/manyshake/manyshake.toml
What the packaged service gives to \fB\-\-config\fR.
.TP
.I /usr/share/doc/manyshake/docs/
The manual. Every setting is in \fIreference.md\fR.
";

pub fn completions(mut cli: Command, shell: Shell) -> Result<()> {
    // The library would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "manyshake", &mut script);
    Ok(stdout().write_all(&script)?)
}

/// One page, with a section for each command.
pub fn man(cli: Command) -> Result<()> {
    let cli = cli.disable_help_subcommand(true);
    let source = concat!("manyshake ", env!("CARGO_PKG_VERSION"));
    let top = Man::new(cli.clone()).title("MANYSHAKE").source(source);
    let mut page = Vec::new();
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for command in cli.get_subcommands() {
        page.extend(section(command)?.bytes());
    }
    page.extend(LAST_SECTIONS.bytes());
    Ok(stdout().write_all(&page)?)
}

fn section(command: &Command) -> Result<String> {
    let (man, mut text) = (
        Man::new(command.clone().disable_help_flag(true)),
        Vec::new(),
    );
    writeln!(text, ".SS manyshake {}", command.get_name())?;
    man.render_description_section(&mut text)?;
    man.render_options_section(&mut text)?;
    let text = String::from_utf8(text)?;
    let lines = text.lines().filter(|line| !line.starts_with(".SH"));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}
