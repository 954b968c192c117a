//! Reads our own model files.

use super::effect::{EFFECTS, Effect, Expression, Family, Statement};
use crate::ModelError;

/// The only version of the format so far.
const VERSION: &str = "1";
const DEEPEST_NESTING: usize = 32;

/// The model of all the functions that its patterns match. Each pattern says whether it is the wide form.
pub struct Entry<'a> {
    pub patterns: Vec<(&'a str, bool)>,
    pub line: usize,
    pub parameters: u32,
    pub cases: Vec<Vec<Statement>>,
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    parameters: Vec<&'a str>,
    locals: Vec<&'a str>,
    depth: usize,
}

type Parsed<T> = Result<T, ModelError>;

pub fn parse(text: &str) -> Parsed<Vec<Entry<'_>>> {
    let mut parser = Parser { rest: text, line: 1, parameters: Vec::new(), locals: Vec::new(), depth: 0 };
    if parser.word() != "version" {
        return parser.fail(format!("a model file starts with `version {VERSION}`"));
    }
    let version = parser.word();
    if version != VERSION {
        return parser.fail(format!("version `{version}` is not known to this release, which reads version {VERSION}"));
    }
    let mut entries = Vec::new();
    while !parser.peek().is_empty() {
        entries.push(parser.entry()?);
    }
    Ok(entries)
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, message: String) -> Parsed<T> {
        Err(ModelError { line: self.line, message })
    }

    /// Skips space and comments.
    fn peek(&mut self) -> &'a str {
        loop {
            let skipped = match self.rest.strip_prefix('#') {
                Some(_) => self.take_while(|character| character != '\n'),
                None => self.take_while(char::is_whitespace),
            };
            if skipped.is_empty() {
                return self.rest;
            }
            self.line += skipped.bytes().filter(|&byte| byte == b'\n').count();
        }
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|character| !test(character)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.unexpected(&format!("`{token}`")) }
    }

    fn unexpected<T>(&mut self, wanted: &str) -> Parsed<T> {
        match self.peek().split_whitespace().next() {
            Some(found) => self.fail(format!("expected {wanted}, found `{found}`")),
            None => self.fail(format!("expected {wanted}, but the file ends")),
        }
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        self.take_while(|character| character.is_ascii_alphanumeric() || character == '_')
    }

    fn quoted(&mut self) -> Parsed<&'a str> {
        self.expect("\"")?;
        let text = self.take_while(|character| character != '"' && character != '\n');
        if self.rest.starts_with('"') {
            self.expect("\"").map(|()| text)
        } else {
            self.fail("this line lacks a closing `\"`".into())
        }
    }

    fn list<T>(&mut self, separator: &str, end: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(separator) && !self.peek().starts_with(end) {
                return self.unexpected(&format!("`{separator}` or `{end}`"));
            }
        }
        Ok(items)
    }

    fn entry(&mut self) -> Parsed<Entry<'a>> {
        self.peek();
        let (line, mut patterns) = (self.line, Vec::new());
        while patterns.is_empty() || !self.eat("(") {
            if ["//", "/*"].iter().any(|start| self.peek().starts_with(start)) {
                return self.fail("a comment starts with `#`".into());
            }
            let wide = self.eat("wide:");
            let pattern = match self.peek().starts_with('"') {
                true => self.quoted()?,
                false => self.take_while(|character| !character.is_whitespace() && !"(){};#".contains(character)),
            };
            if pattern.is_empty() {
                return self.unexpected(if patterns.is_empty() { "a function's name" } else { "`(`" });
            }
            patterns.push((pattern, wide));
        }
        self.parameters = self.list(",", ")", Self::parameter)?;
        let mut cases = Vec::new();
        while cases.is_empty() || self.eat("|") {
            self.expect("{")?;
            self.locals.clear();
            cases.push(self.list(";", "}", Self::statement)?);
        }
        Ok(Entry { patterns, line, parameters: self.parameters.len() as u32, cases })
    }

    fn parameter(&mut self) -> Parsed<&'a str> {
        if self.peek().starts_with("...") {
            return self.fail("leave out `...`: a model names only the fixed parameters".into());
        }
        let name = self.word();
        if self.peek().starts_with(|next: char| next.is_ascii_alphabetic() || "_*&".contains(next)) {
            return self.fail("a parameter is a name alone, without its type".into());
        }
        Ok(name)
    }

    fn statement(&mut self) -> Parsed<Statement> {
        self.peek();
        let start = (self.rest, self.line);
        let name = self.word();
        if name == "return" {
            return Ok(Effect::Return.statement([self.expression()?]));
        }
        if !self.peek().starts_with("==") && self.eat("=") {
            let value = self.expression()?;
            self.locals.push(name);
            return Ok(value.bound());
        }
        (self.rest, self.line) = start;
        Ok(Statement { binds: false, expression: self.expression()? })
    }

    fn expression(&mut self) -> Parsed<Expression> {
        let left = self.chain(0)?;
        let tests = [("==", Effect::Equal), ("!=", Effect::NotEqual), ("<=", Effect::AtMost), ("<", Effect::Less)];
        let reversed = [(">=", Effect::AtMost), (">", Effect::Less)];
        if let Some((_, test)) = tests.into_iter().find(|test| self.eat(test.0)) {
            return Ok(test.of([left, self.chain(0)?]));
        }
        match reversed.into_iter().find(|test| self.eat(test.0)) {
            Some((_, test)) => Ok(test.of([self.chain(0)?, left])),
            None => Ok(left),
        }
    }

    /// Sums at level 0, products at level 1.
    fn chain(&mut self, level: usize) -> Parsed<Expression> {
        const LEVELS: [&[(&str, Effect)]; 2] =
            [&[("+", Effect::Add), ("-", Effect::Subtract)], &[("*", Effect::Multiply)]];
        let Some(operators) = LEVELS.get(level) else { return self.primary() };
        let outer = self.depth;
        let mut left = self.chain(level + 1)?;
        while let Some(&(_, effect)) = operators.iter().find(|operator| self.eat(operator.0)) {
            self.depth += 1;
            left = effect.of([left, self.chain(level + 1)?]);
        }
        self.depth = outer;
        Ok(left)
    }

    fn primary(&mut self) -> Parsed<Expression> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return self.fail(format!("an expression may nest at most {DEEPEST_NESTING} deep"));
        }
        if self.eat("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("-") {
            return Ok(Effect::Subtract.of([Expression::Int(0), self.primary()?]));
        }
        if self.peek().starts_with('"') {
            return Ok(Expression::Family(Family { name: self.quoted()?.into(), listed: false }));
        }
        let word = self.word();
        let index = |names: &[&str]| names.iter().rposition(|name| *name == word).map(|index| index as u32);
        if word.is_empty() {
            self.unexpected("a value")
        } else if let Ok(number) = word.parse() {
            Ok(Expression::Int(number))
        } else if self.eat("(") {
            self.application(word)
        } else if let Some(known) =
            index(&self.locals).map(Expression::Local).or(index(&self.parameters).map(Expression::Argument))
        {
            Ok(known)
        } else {
            self.fail(format!("`{word}` is neither a parameter nor set earlier in this case"))
        }
    }

    fn application(&mut self, name: &str) -> Parsed<Expression> {
        let Some((effect, _, arity)) = EFFECTS.iter().find(|effect| effect.1 == name) else {
            return self.fail(format!("`{name}` is not an effect"));
        };
        let operands = self.list(",", ")", Self::expression)?;
        if !arity.contains(&operands.len()) {
            let wanted = if arity.start() == arity.end() {
                arity.end().to_string()
            } else {
                format!("{} to {}", arity.start(), arity.end())
            };
            return self.fail(format!("`{name}` takes {wanted} operands, not {}", operands.len()));
        }
        let is_family = |index| matches!(operands.get(index), Some(Expression::Family(_)));
        if (0..operands.len()).any(|index| is_family(index) != (index == 0 && effect.takes_family())) {
            let takes =
                if effect.takes_family() { "a family in quotes first, and no other" } else { "no family in quotes" };
            return self.fail(format!("`{name}` takes {takes}"));
        }
        if matches!(effect, Effect::Format | Effect::Scan) && !matches!(operands[0], Expression::Argument(_)) {
            return self.fail(format!("`{name}` takes the parameter that holds the format"));
        }
        Ok(effect.of(operands))
    }
}
