//! Finds the compile in an entry that is a small script, such as `cd lib && cc -c x.c` or `sh -c '…'`. No shell runs.

use coretrace_toolchain::line;
use std::path::{Path, PathBuf};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

/// The commands that a build runs around a compile, and that may name the source too.
const BYSTANDERS: &str = "echo printf test [ true : mkdir rm mv cp ln touch cat sed set";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Step {
    /// Where it runs, from the entry's directory.
    pub folder: PathBuf,
    /// With the variables that the script has set in front.
    pub words: Vec<String>,
}

pub(crate) enum Script<'a> {
    Text(&'a str),
    Words(Vec<String>),
}

pub(crate) fn compile_of(script: Script, source: &Path) -> Result<Step, String> {
    let mut steps = Steps::default();
    match script {
        Script::Text(text) => steps.read(text)?,
        Script::Words(words) => steps.add(words)?,
    }
    let names_source = |step: &Step| step.words.iter().any(|word| Path::new(word).file_name() == source.file_name());
    let makes_code = |step: &Step| step.words.iter().any(|word| word == "-c");
    let step = steps
        .found
        .into_iter()
        .rev()
        .max_by_key(|step| (names_source(step), makes_code(step)))
        .ok_or("its command compiles nothing")?;
    let is_expanded = |word: &&String| word.starts_with(['`', '$']) && !word.starts_with("$ORIGIN");
    let mut flags = step.words.windows(2).filter(|pair| !line::takes_value(&pair[0])).map(|pair| &pair[1]);
    match flags.find(is_expanded) {
        Some(word) => Err(format!("its command has `{word}`, which only a shell could turn into flags")),
        None => Ok(step),
    }
}

#[derive(Default)]
struct Steps {
    folder: PathBuf,
    variables: Vec<String>,
    found: Vec<Step>,
}

impl Steps {
    fn read(&mut self, text: &str) -> Result<(), String> {
        for command in commands(text) {
            let inside = command.trim().trim_start_matches(['(', '{', ' ']);
            let inside = if inside.matches(')').count() > inside.matches('(').count() {
                inside.trim_end_matches(')')
            } else {
                inside
            };
            self.add(shlex::split(inside).ok_or("its `command` has an unclosed quote")?)?;
        }
        Ok(())
    }

    fn add(&mut self, words: Vec<String>) -> Result<(), String> {
        let name = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
        let is_script_flag = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        let is_prefix = |word: &String| is_assignment(word) || ["env", "exec", "cmake", "-E"].contains(&&*name(word));
        if let Some(shell) = words.iter().position(|word| !is_prefix(word))
            && SHELLS.contains(&&*name(&words[shell]))
            && let options =
                words[shell + 1..].iter().take_while(|word| word.starts_with('-') || *word == "pipefail").count()
            && words[shell + 1..][..options].iter().any(is_script_flag)
            && let Some(script) = words.get(shell + 1 + options)
        {
            self.variables.extend(words[..shell].iter().filter(|word| is_assignment(word)).cloned());
            return self.read(script);
        }
        match words.first().map(name).as_deref() {
            None | Some("}") => {}
            Some("cd" | "pushd") => self.folder.extend(words[1..].iter().find(|word| !word.starts_with('-'))),
            Some(first) if first == "export" || words.iter().all(|word| is_assignment(word)) => {
                self.variables.extend(words.into_iter().filter(|word| is_assignment(word)));
            }
            Some(first) if BYSTANDERS.split(' ').any(|known| known == first) => {}
            Some(_) => {
                self.found.push(Step { folder: self.folder.clone(), words: [&self.variables[..], &words].concat() })
            }
        }
        Ok(())
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'))
}

/// Cuts at the operators between commands. Writers of databases leave `-DMASK=A|B` unquoted, so an operator that could
/// be a part of a macro counts only with a space after it.
fn commands(text: &str) -> Vec<&str> {
    let (mut commands, mut start, mut quote, mut escaped) = (Vec::new(), 0, None, false);
    for (at, letter) in text.char_indices() {
        match (quote, letter) {
            _ if at < start || std::mem::take(&mut escaped) => {}
            (None | Some('"'), '\\') => escaped = true,
            (None, '"' | '\'' | '`') => quote = Some(letter),
            (Some(open), _) => quote = (open != letter).then_some(open),
            (None, _) => {
                let in_macro = || text[start..at].rsplit(' ').next().is_some_and(|word| word.starts_with("-D"));
                let operator =
                    ["&&", "||", ";", "|", "\n"].into_iter().find(|operator| text[at..].starts_with(operator));
                let ends_word =
                    |operator: &&str| text[at + operator.len()..].chars().next().is_none_or(char::is_whitespace);
                if let Some(operator) = operator.filter(|operator| ends_word(operator) || !in_macro()) {
                    commands.push(&text[start..at]);
                    start = at + operator.len();
                }
            }
        }
    }
    commands.push(&text[start..]);
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(text: &str) -> Result<String, String> {
        let step = compile_of(Script::Text(text), Path::new("/p/x.c"))?;
        Ok(format!("{}: {}", step.folder.display(), step.words.join(" ")))
    }

    #[test]
    fn the_compile_is_found_among_other_commands() {
        for (script, expected) in [
            ("cd a&&cd 'b c'; gcc -DA -c x.c && mv x.o y.o", "a/b c: gcc -DA -c x.c"),
            ("echo CC x.c; (cd a && gcc -DM=(A|B) -c x.c) | tee log", "a: gcc -DM=(A|B) -c x.c"),
            ("env CPATH=i /bin/sh -e -c \"cd a && gcc '-DS=;' -c x.c\"", "a: CPATH=i gcc -DS=; -c x.c"),
            ("export CPATH=i; gcc -MM x.c; exec gcc -DB -c x.c", ": CPATH=i exec gcc -DB -c x.c"),
            ("gcc -MT '$(DIR)' -I sh -c x.c", ": gcc -MT $(DIR) -I sh -c x.c"),
            ("sh ../libtool --mode=compile gcc -c x.c", ": sh ../libtool --mode=compile gcc -c x.c"),
        ] {
            assert_eq!(compile(script).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn flags_that_a_shell_would_supply_are_not_lost_in_silence() {
        assert!(compile("gcc $CFLAGS -c x.c").unwrap_err().contains("$CFLAGS"));
        assert!(compile("gcc `pkg-config --cflags z` -c x.c").is_err());
        assert!(compile("cd a").is_err());
    }
}
