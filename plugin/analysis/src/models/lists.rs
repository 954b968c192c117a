//! The line-based resource, escape and buffer lists. All the lines for one function add up to one model.

use super::effect::{Effect, Expression, Family, Model, Statement};
use crate::{ModelError, ModelFormat};

#[derive(Clone, Debug)]
pub enum Fact {
    AcquireOut(u32, Family),
    AcquireResult(Family),
    Release(u32, Family),
    NoEscape(u32),
    BoundedWrite(u32, u32),
    UnboundedWrite(u32),
}

/// A test of the function's result against zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Zero,
    NonZero,
    Negative,
    NonNegative,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub fact: Fact,
    pub only_if: Option<Outcome>,
}

fn forms(format: ModelFormat) -> &'static [&'static str] {
    match format {
        ModelFormat::Resource => {
            &["acquire_out FUNCTION INDEX KIND", "acquire_ret FUNCTION KIND", "release_arg FUNCTION INDEX KIND"]
        }
        ModelFormat::Escape => &["noescape_arg FUNCTION INDEX"],
        ModelFormat::Buffer => &["bounded_write FUNCTION DESTINATION SIZE", "unbounded_write FUNCTION DESTINATION"],
        ModelFormat::Native => &[],
    }
}

/// Each line's number, pattern and meaning.
pub fn parse(format: ModelFormat, text: &str) -> Result<Vec<(usize, &str, Line)>, ModelError> {
    let numbered = text.lines().zip(1..).filter_map(|(line, number)| {
        let words: Vec<_> = line.split('#').next()?.split_whitespace().collect();
        let parsed = (!words.is_empty()).then(|| parse_line(format, &words))?;
        Some(parsed.map(|line| (number, words[1], line)).map_err(|message| ModelError { line: number, message }))
    });
    numbered.collect()
}

fn parse_line(format: ModelFormat, mut words: &[&str]) -> Result<Line, String> {
    let mut only_if = None;
    if let [rest @ .., last] = words
        && let Some(test) = last.strip_prefix("if_ret").filter(|_| format == ModelFormat::Resource && !rest.is_empty())
    {
        only_if = Some(match test {
            "==0" | "==null" => Outcome::Zero,
            "!=0" | "!=null" => Outcome::NonZero,
            "<0" => Outcome::Negative,
            ">=0" => Outcome::NonNegative,
            _ => return Err(format!("`{last}` is not one of if_ret==0, !=0, >=0, <0, ==null and !=null")),
        });
        words = rest;
    }
    let Some(form) = forms(format).iter().find(|form| form.split(' ').next() == Some(words[0])) else {
        return Err(format!("`{}` starts none of this file's forms: {}", words[0], forms(format).join("; ")));
    };
    let index = |word: &str| {
        word.parse::<u8>().map(u32::from).map_err(|_| format!("`{word}` is not an argument's index (0 to 255)"))
    };
    let family = |name: &str| Family { name: name.into(), listed: true };
    let fact = match *words {
        ["acquire_out", _, out, kind] => Fact::AcquireOut(index(out)?, family(kind)),
        ["acquire_ret", _, kind] => Fact::AcquireResult(family(kind)),
        ["release_arg", _, handle, kind] => Fact::Release(index(handle)?, family(kind)),
        ["noescape_arg", _, argument] => Fact::NoEscape(index(argument)?),
        ["bounded_write", _, destination, size] => Fact::BoundedWrite(index(destination)?, index(size)?),
        ["unbounded_write", _, destination] => Fact::UnboundedWrite(index(destination)?),
        _ => return Err(format!("expected `{form}`")),
    };
    Ok(Line { fact, only_if })
}

impl Outcome {
    fn opposite(self) -> Self {
        match self {
            Self::Zero => Self::NonZero,
            Self::NonZero => Self::Zero,
            Self::Negative => Self::NonNegative,
            Self::NonNegative => Self::Negative,
        }
    }

    fn test(self, result: Expression) -> Statement {
        let zero = Expression::Int(0);
        Effect::When.statement([match self {
            Self::Zero => Effect::Equal.of([result, zero]),
            Self::NonZero => Effect::NotEqual.of([result, zero]),
            Self::Negative => Effect::Less.of([result, zero]),
            Self::NonNegative => Effect::AtMost.of([zero, result]),
        }])
    }
}

pub fn compose(lines: &[&Line]) -> Model {
    use Expression::{Argument, Family, Int, Local};
    let named = lines.iter().filter_map(|line| match line.fact {
        Fact::AcquireResult(_) => None,
        Fact::AcquireOut(index, _) | Fact::Release(index, _) | Fact::NoEscape(index) => Some(Argument(index)),
        Fact::BoundedWrite(index, _) | Fact::UnboundedWrite(index) => Some(Argument(index)),
    });
    let result = lines.iter().find_map(|line| match &line.fact {
        Fact::AcquireResult(family) => Some(Effect::Acquire.of([Family(family.clone())])),
        _ => None,
    });
    let start = [Effect::Opaque.statement(named.collect::<Vec<_>>()), result.unwrap_or(Effect::Any.of([])).bound()];
    let mut cases = vec![start.to_vec()];
    for line in lines {
        let effect = match &line.fact {
            Fact::AcquireResult(_) => continue,
            Fact::AcquireOut(out, family) => {
                Effect::Store.statement([Argument(*out), Effect::Acquire.of([Family(family.clone())])])
            }
            Fact::Release(handle, family) => Effect::Release.statement([Family(family.clone()), Argument(*handle)]),
            Fact::NoEscape(argument) => Effect::Forget.statement([Argument(*argument)]),
            Fact::BoundedWrite(destination, size) => Effect::Write.statement([Argument(*destination), Argument(*size)]),
            // Like strcpy: the next argument is the text.
            Fact::UnboundedWrite(destination) => {
                let size = Effect::Add.of([Effect::Length.of([Argument(destination + 1)]), Int(1)]);
                Effect::Write.statement([Argument(*destination), size])
            }
        };
        let mut others = Vec::new();
        for case in &mut cases {
            if let Some(outcome) = line.only_if {
                let (holds, fails) = (outcome.test(Local(0)), outcome.opposite().test(Local(0)));
                if case.contains(&fails) {
                    continue;
                }
                if !case.contains(&holds) {
                    others.push([&case[..], &[fails]].concat());
                    case.push(holds);
                }
            }
            case.push(effect.clone());
        }
        cases.append(&mut others);
    }
    cases.iter_mut().for_each(|case| case.push(Effect::Return.statement([Local(0)])));
    Model { cases, ..Model::default() }
}
