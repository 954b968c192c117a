//! What users state about the stack, where the code does not show it.

use anyhow::{Context, Result, bail, ensure};
use coretrace_finding::Place;
use coretrace_finding::words::{bare_name, demangle};
use glob::Pattern;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

const VERSION: &str = "1";

/// What is known of C libraries, lwIP and FatFs.
pub(crate) static LIBRARIES: LazyLock<Model> = LazyLock::new(|| {
    let mut model = Model::default();
    for text in [include_str!("../../../models/libc.stack"), include_str!("../../../models/recursion.stack")] {
        model.load("a shipped model", text).expect("the shipped models are valid");
    }
    model
});

const FORMS: [&str; 8] = [
    "cost FUNCTION BYTES",
    "calls FUNCTION|FILE:LINE TARGET...",
    "depth FUNCTION COUNT|ARRAY BYTES",
    "dynamic FUNCTION BYTES",
    "task FUNCTION [BYTES]",
    "interrupt FUNCTION [PRIORITY]",
    "creates FUNCTION ENTRY-ARGUMENT SIZE-ARGUMENT [BYTES-PER-UNIT]",
    "context BYTES",
];

#[derive(Debug, Default)]
pub struct Model {
    statements: Vec<Statement>,
    /// What a switch of tasks leaves on a task's stack.
    pub(crate) context: Option<u64>,
}

#[derive(Debug)]
struct Statement {
    /// `FILE:LINE`.
    origin: String,
    subject: Name,
    fact: Fact,
    is_used: AtomicBool,
}

#[derive(Debug)]
pub(crate) enum Fact {
    Cost(u64),
    Calls(Vec<Name>),
    /// The subject is the end of a file's path, and this is the line.
    CallsAt(u32, Vec<Name>),
    Depth(u64),
    /// Each activation has so many bytes of this array to itself.
    Pool(Name, u64),
    Dynamic(u64),
    Task(Option<u64>),
    Interrupt(Option<i64>),
    Creates {
        entry: usize,
        size: usize,
        unit: u64,
    },
}

/// A linker's name, a C++ name with or without its parameters, or a glob of either.
#[derive(Debug)]
pub(crate) struct Name {
    pub text: String,
    pub glob: Option<Pattern>,
}

/// A symbol without the suffix of a compiler's copy, such as `.constprop.0`.
pub(crate) fn stem(symbol: &str) -> &str {
    symbol.split('.').next().unwrap_or(symbol)
}

impl Name {
    fn new(text: &str) -> Result<Self> {
        let is_glob = text.contains(['*', '?']) && !text.contains('(');
        let glob = is_glob.then(|| Pattern::new(text)).transpose().with_context(|| format!("`{text}`"))?;
        Ok(Self { text: text.to_owned(), glob })
    }

    /// For a name that has been checked, or that a program gives.
    pub fn lenient(text: &str) -> Self {
        Self::new(text).unwrap_or_else(|_| Self { text: text.to_owned(), glob: None })
    }

    pub fn matches(&self, symbol: &str) -> bool {
        let is = |name: &str| self.glob.as_ref().map_or(name == self.text, |glob| glob.matches(name));
        let symbol = stem(symbol);
        is(symbol) || symbol.starts_with("_Z") && (is(&bare_name(symbol)) || is(&demangle(symbol)))
    }
}

impl Model {
    /// Adds the statements of a file, which win over earlier ones.
    pub fn load(&mut self, file: &str, text: &str) -> Result<()> {
        let text = text.replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
        let mut lines = (1..).zip(lines.map(words)).filter(|(_, words)| !words.is_empty());
        match lines.next().as_ref().map(|(line, words)| (line, &words[..])) {
            Some((_, ["version", VERSION])) => {}
            Some((line, ["version", other])) => {
                bail!("{file}:{line}: this release reads version {VERSION}, not {other}")
            }
            _ => bail!("{file}: a stack model starts with `version {VERSION}`"),
        }
        for (line, words) in lines {
            let origin = format!("{file}:{line}");
            self.add(&words, &origin).context(origin)?;
        }
        Ok(())
    }

    fn add(&mut self, words: &[&str], origin: &str) -> Result<()> {
        let count = |word: &&str| word.parse::<u32>().ok().with_context(|| format!("`{word}` is not a whole number"));
        let bytes = |word: &&str| crate::parse_size(word).map_err(anyhow::Error::msg);
        let fact = match words {
            ["context", size] => {
                self.context = Some(bytes(size)?);
                return Ok(());
            }
            ["cost", _, size] => Fact::Cost(bytes(size)?),
            ["calls", subject, targets @ ..] => {
                let targets = targets.iter().map(|name| Name::new(name)).collect::<Result<_>>()?;
                match subject.rsplit_once(':').and_then(|(_, line)| line.parse().ok()) {
                    Some(line) => Fact::CallsAt(line, targets),
                    None => Fact::Calls(targets),
                }
            }
            ["depth", _, most] => {
                ensure!(count(most)? > 0, "a depth counts the first call too, so it is at least 1");
                Fact::Depth(count(most)?.into())
            }
            ["depth", _, array, size] => {
                ensure!(bytes(size)? > 0, "an element has at least one byte");
                Fact::Pool(Name::new(array)?, bytes(size)?)
            }
            ["dynamic", _, size] => Fact::Dynamic(bytes(size)?),
            ["task", _, size @ ..] if size.len() < 2 => Fact::Task(size.first().map(bytes).transpose()?),
            ["interrupt", _] => Fact::Interrupt(None),
            ["interrupt", _, level] => {
                Fact::Interrupt(Some(level.parse().ok().with_context(|| format!("`{level}` is not a number"))?))
            }
            ["creates", _, entry, size, unit @ ..] if unit.len() < 2 => {
                let unit = unit.first().map(bytes).transpose()?.unwrap_or(1);
                Fact::Creates { entry: count(entry)? as usize, size: count(size)? as usize, unit }
            }
            _ => match FORMS.iter().find(|form| form.split(' ').next() == Some(words[0])) {
                Some(form) => bail!("expected `{form}`"),
                None => bail!("`{}` is not a statement; they are `{}`", words[0], FORMS.join("`, `")),
            },
        };
        let (origin, subject) = (origin.to_owned(), Name::new(words[1])?);
        self.statements.push(Statement { origin, subject, fact, is_used: false.into() });
        Ok(())
    }

    /// What `pick` takes from the statements about a symbol, the latest first.
    pub(crate) fn all<'m, T>(&'m self, symbol: &str, pick: impl Fn(&'m Fact) -> Option<T>) -> impl Iterator<Item = T> {
        self.statements.iter().rev().filter_map(move |statement| {
            let picked = pick(&statement.fact).filter(|_| statement.subject.matches(symbol))?;
            statement.is_used.store(true, Ordering::Relaxed);
            Some(picked)
        })
    }

    pub(crate) fn cost(&self, symbol: &str) -> Option<u64> {
        self.all(symbol, |fact| if let Fact::Cost(bytes) = fact { Some(*bytes) } else { None }).next()
    }

    pub(crate) fn depth(&self, symbol: &str) -> Option<u64> {
        self.all(symbol, |fact| if let Fact::Depth(most) = fact { Some(*most) } else { None }).next()
    }

    pub(crate) fn pool(&self, symbol: &str) -> Option<(&Name, u64)> {
        self.all(symbol, |fact| if let Fact::Pool(array, bytes) = fact { Some((array, *bytes)) } else { None }).next()
    }

    pub(crate) fn dynamic(&self, symbol: &str) -> Option<u64> {
        self.all(symbol, |fact| if let Fact::Dynamic(bytes) = fact { Some(*bytes) } else { None }).next()
    }

    /// Several statements about one function add up.
    pub(crate) fn calls(&self, symbol: &str) -> Option<Vec<&Name>> {
        let stated = self.all(symbol, |fact| if let Fact::Calls(targets) = fact { Some(targets) } else { None });
        let stated: Vec<_> = stated.collect();
        (!stated.is_empty()).then(|| stated.into_iter().flatten().collect())
    }

    /// The same for the calls on one line.
    pub(crate) fn calls_at(&self, place: impl Fn() -> Place) -> Option<Vec<&Name>> {
        let mut stated: Option<Vec<_>> = None;
        for statement in &self.statements {
            if let (Fact::CallsAt(line, targets), Some((file, _))) =
                (&statement.fact, statement.subject.text.rsplit_once(':'))
                && let place = place()
                && place.line == *line
                && Path::new(&place.file).ends_with(file)
            {
                statement.is_used.store(true, Ordering::Relaxed);
                stated.get_or_insert_default().extend(targets);
            }
        }
        stated
    }

    /// Whether it says how a function's address is used.
    pub(crate) fn explains(&self, symbol: &str) -> bool {
        self.statements.iter().any(|statement| match &statement.fact {
            Fact::Calls(targets) | Fact::CallsAt(_, targets) => targets.iter().any(|name| name.matches(symbol)),
            Fact::Task(_) | Fact::Interrupt(_) => statement.subject.matches(symbol),
            _ => false,
        })
    }

    pub(crate) fn states_tasks(&self) -> bool {
        self.statements.iter().any(|statement| matches!(statement.fact, Fact::Task(_)))
    }

    pub(crate) fn states_depths(&self) -> bool {
        self.statements.iter().any(|statement| matches!(statement.fact, Fact::Depth(_)))
    }

    pub(crate) fn states_interrupts(&self) -> bool {
        self.statements.iter().any(|statement| matches!(statement.fact, Fact::Interrupt(_)))
    }

    /// A sentence for each statement that no analysis so far has had a use for.
    pub fn unused(&self) -> Vec<String> {
        let unused = self.statements.iter().filter(|statement| !statement.is_used.load(Ordering::Relaxed));
        unused
            .map(|it| {
                let what = if let Fact::CallsAt(..) = it.fact {
                    "call through a pointer"
                } else {
                    "function that this applies to"
                };
                format!("{}: `{}` names no {what}", it.origin, it.subject.text)
            })
            .collect()
    }
}

/// Double quotes hold a name with spaces.
fn words(line: &str) -> Vec<&str> {
    let parts = line.split('"').enumerate();
    parts
        .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() })
        .collect()
}
