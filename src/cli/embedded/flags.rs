//! The commands and their flags as data, from which Python makes its keywords and docstrings.

use std::any::TypeId;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use serde_json::{Map, Value, json};

use crate::cli::Arguments;

/// A JSON object with each command's words as a key, such as `topo show`, and a list of its flags.
pub fn describe_commands() -> String {
    let mut root = Arguments::command().disable_help_subcommand(true);
    root.build();
    let mut commands = Map::new();
    for command in root.get_subcommands() {
        let name = command.get_name();
        commands.insert(name.to_owned(), flags(command));
        let inner = command.get_subcommands();
        commands.extend(inner.map(|it| (format!("{name} {}", it.get_name()), flags(it))));
    }
    Value::Object(commands).to_string()
}

fn flags(command: &Command) -> Value {
    let flags = command.get_arguments().filter(|argument| argument.get_id() != "help");
    flags.map(flag).collect()
}

fn flag(argument: &Arg) -> Value {
    let is_switch = matches!(argument.get_action(), ArgAction::SetTrue);
    let is_path = argument.get_value_hint() == ValueHint::AnyPath
        || argument.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let value_name = argument.get_value_names().and_then(|names| names.first());
    let choices = argument.get_possible_values();
    let default = argument.get_default_values().first().filter(|_| !is_switch);
    json!({
        "name": argument.get_long().unwrap_or(argument.get_id().as_str()),
        "short": argument.get_short(),
        "aliases": argument.get_all_aliases().unwrap_or_default(),
        "help": argument.get_help().map(ToString::to_string).unwrap_or_default(),
        "heading": argument.get_help_heading().unwrap_or("Options"),
        "value_name": value_name.map(|name| name.as_str()).filter(|_| !is_switch),
        "choices": choices.iter().map(|choice| choice.get_name()).collect::<Vec<_>>(),
        "default": default.map(|value| value.to_string_lossy()),
        "is_switch": is_switch,
        "is_list": matches!(argument.get_action(), ArgAction::Append),
        "is_path": is_path,
        "is_positional": argument.is_positional(),
        "is_hidden": argument.is_hide_set(),
    })
}
