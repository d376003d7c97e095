//! Reads the settings: each comes from a flag, else a `TERSE_*` variable, else `--config`.
//!
//! A setting is declared once, as a flag. Its variable and its line are derived from the flag's
//! name and go through the flag's parser, so the three cannot drift apart.

mod address;
pub mod backup_store;
pub mod duration;
mod file;
pub mod moment;
mod secret;
pub mod size;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};

pub use self::address::Address;
pub use self::file::read_bounded;
pub use self::secret::SecretArg;
use crate::error::{UsageError, usage};

/// The commands whose every flag is also a variable.
const WITH_VARIABLES: [&str; 4] = ["dev", "node", "router", "init"];

/// Reads this process's settings for `command`. If help or the version is asked for, prints it and
/// exits.
pub fn read(command: clap::Command) -> Result<ArgMatches, UsageError> {
    let (grammar, mut arguments) = (grammar(command), Vec::from_iter(env::args_os()));
    arguments.extend(flags_from_file(&grammar, &arguments)?);
    grammar.try_get_matches_from(arguments).map_err(usage_error)
}

/// Adds the `TERSE_*` variables to `command`.
pub fn grammar(command: clap::Command) -> clap::Command {
    let with_variable = |arg: Arg| match arg.get_long() {
        Some(flag) => {
            let name = variable(flag);
            arg.env(name)
        }
        None => arg,
    };
    let grammar = WITH_VARIABLES.into_iter().fold(command, |grammar, name| {
        grammar.mut_subcommand(name, |command| command.mut_args(with_variable))
    });
    // Compose files and unit files often set a variable to nothing when they mean to leave it out.
    each_arg(grammar, |arg| {
        let is_empty = arg.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
        if is_empty { arg.env(None) } else { arg }
    })
}

/// Returns a parser that accepts only the words of `choices`, and lists them in the help.
pub fn choice<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(word, _)| word)).map(move |given| {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given));
        chosen.expect("clap has checked the word").1
    })
}

fn variable(flag: &str) -> String {
    format!("TERSE_{}", flag.to_uppercase().replace('-', "_"))
}

fn each_arg(command: clap::Command, change: fn(Arg) -> Arg) -> clap::Command {
    command.mut_args(change).mut_subcommands(|subcommand| each_arg(subcommand, change))
}

/// Converts the lines of `--config` that no flag or variable overrides into flags.
fn flags_from_file(
    grammar: &clap::Command,
    arguments: &[OsString],
) -> Result<Vec<OsString>, UsageError> {
    // The file may hold what is required. Any other mistake is reported by the final parse.
    let lenient = each_arg(grammar.clone(), |arg| arg.required(false));
    let given = match lenient.clone().try_get_matches_from(arguments) {
        Ok(given) => given,
        Err(error) if error.use_stderr() => return Err(usage_error(error)),
        Err(_help_or_version) => return Ok(Vec::new()),
    };
    let Some((name, given)) = given.subcommand() else { return Ok(Vec::new()) };
    let Ok(Some(path)) = given.try_get_one::<PathBuf>("config") else { return Ok(Vec::new()) };
    let command = lenient.find_subcommand(name).expect("it was just parsed");

    let mut flags = Vec::new();
    for (key, value) in file::read(path)? {
        let wrong = |cause| usage!("{}: {key}: {cause}", path.display());
        let long = key.replace('_', "-");
        let arg = command.get_arguments().find(|arg| arg.get_long() == Some(&long));
        let arg = arg.filter(|_| long != "config");
        let arg = arg.ok_or_else(|| wrong(format!("not a setting of `terse {name}`")))?;

        // Each line is parsed alone, even if overridden, so that an error can name the file.
        let flag = format!("--{long}={value}");
        command
            .clone()
            .try_get_matches_from([name, &flag])
            .map_err(|error| wrong(one_line(&error)))?;

        let source = given.value_source(arg.get_id().as_str());
        if matches!(source, None | Some(ValueSource::DefaultValue)) {
            flags.push(flag.into());
        }
    }
    Ok(flags)
}

/// Converts clap's error, or prints the help or version that it carries and exits.
pub fn usage_error(error: clap::Error) -> UsageError {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    match variable_at_fault(&error) {
        Some(variable) => usage!("{variable}: {}", one_line(&error)),
        None => UsageError(one_line(&error)),
    }
}

/// Returns the variable that a bad value came from. clap names the flag even then.
fn variable_at_fault(error: &clap::Error) -> Option<String> {
    let (ContextValue::String(arg), ContextValue::String(value)) =
        (error.get(ContextKind::InvalidArg)?, error.get(ContextKind::InvalidValue)?)
    else {
        return None;
    };
    let name = variable(arg.strip_prefix("--")?.split([' ', '[']).next()?);
    let held = env::var(&name).ok().filter(|held| !held.is_empty())?;
    (held == *value || held.split(',').any(|item| item == value)).then_some(name)
}

/// Returns clap's message and tips on one line, without the usage that follows them.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let kept = paragraphs.take_while(|p| !p.starts_with("Usage:") && !p.starts_with("For more"));
    let joined = kept.map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "));
    joined.collect::<Vec<_>>().join("; ")
}
