//! A summary as text, for `--dump-summaries`.

use super::{Case, Change, Condition, Data, Ending, Expr, Form, Summary};
use crate::domain::{Operation, Range};
use crate::heap::{How, Role};
use crate::program::{Program, symbol};

/// The most characters in an expression or a condition.
const LONGEST: usize = 400;

struct Writer<'w> {
    summary: &'w Summary,
    program: &'w Program<'w>,
    /// The text of each atom so far.
    atoms: Vec<String>,
}

impl Summary {
    pub fn text(&self, program: &Program) -> String {
        let (mut writer, mut lines) = (Writer { summary: self, program, atoms: Vec::new() }, Vec::new());
        // Atoms share their parts, so spelling all of them out could take for ever.
        for index in 0..self.atoms.len() as u32 {
            let text = writer.atom(index);
            writer.atoms.push(if text.len() > LONGEST { format!("value#{index}") } else { text });
        }
        let Some(cases) = &self.cases else { return "  unknown\n".to_owned() };
        for need in &self.needs {
            let [a, b] = need.values.map(|value| writer.expr(value));
            lines.push(format!("needs {:?} of {a}, {b}{}", need.check, writer.when(need.condition)));
        }
        lines.extend(self.fates.iter().map(|(path, fate)| format!("may be {fate:?}: {}", writer.expr(*path))));
        if !self.modified.is_empty() {
            lines.push(format!("may modify {} classes of field elsewhere", self.modified.len()));
        }
        cases.iter().for_each(|case| writer.case(case, &mut lines));
        lines.iter().map(|line| format!("  {line}\n")).collect()
    }
}

fn range(Range { low, high }: Range) -> String {
    let end = |end: i64| if [i64::MIN, i64::MAX].contains(&end) { String::new() } else { end.to_string() };
    format!("{}..={}", end(low), end(high))
}

impl Writer<'_> {
    fn case(&self, case: &Case, lines: &mut Vec<String>) {
        let flags = [
            (case.is_opaque, " (opaque)"),
            (case.is_suspect, " (suspect)"),
            (case.allocation_failure, " (allocation failure)"),
        ];
        let flags: String = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        lines.push(format!("case{}{flags}", self.when(case.condition)));
        lines
            .extend(case.ranges.iter().map(|(value, within)| format!("  {} in {}", self.expr(*value), range(*within))));
        lines.extend(case.holes.iter().map(|(value, hole)| format!("  {} != {hole}", self.expr(*value))));
        lines.extend(
            (0..u64::BITS).filter(|index| case.kept >> index & 1 != 0).map(|index| format!("  keeps arg{index}")),
        );
        if case.runs_unknown_code {
            lines.push("  runs unknown code".to_owned());
        }
        case.objects.iter().for_each(|change| self.change(change, lines));
        lines.push(match case.ending {
            Ending::Returns(Some(value)) => format!("  returns {}", self.expr(value)),
            Ending::Returns(None) => "  returns".to_owned(),
            Ending::Throws(_) => "  throws".to_owned(),
        });
    }

    fn change(&self, change: &Change, lines: &mut Vec<String>) {
        let object = self.expr(change.object);
        for store in &change.writes {
            let (mut bytes, stale) = (
                store.bytes.map(|(start, end)| format!("{start}..{end}")),
                if store.is_stale { " (stale)" } else { "" },
            );
            let data = match store.data {
                Data::Value { value, .. } => self.expr(value),
                Data::Copy(from) => format!("copy of {}", self.expr(from)),
                Data::Span { offset, bytes: length, how, .. } => {
                    bytes = Some(format!("{}; {}", self.expr(offset), self.expr(length)));
                    match how {
                        How::Unknown => "unknown".to_owned(),
                        How::Fill(value, _) => format!("filled with {}", self.expr(value)),
                        How::Copy(from) => format!("copy of {}", self.expr(from)),
                    }
                }
                Data::Unknown { is_tainted, .. } => (if is_tainted { "tainted" } else { "unknown" }).to_owned(),
                Data::Uninitialised => "uninitialised".to_owned(),
            };
            lines.push(format!("  {object}[{}] = {data}{stale}", bytes.as_deref().unwrap_or("..")));
        }
        lines.extend(change.text.map(|(_, end, _)| format!("  {object} has its terminator at {}", self.expr(end))));
        lines.extend(change.released.iter().map(|family| format!("  releases {object} to {}", family.name)));
        if change.escapes {
            lines.push(format!("  keeps {object}"));
        }
    }

    fn when(&self, condition: Condition) -> String {
        let mut text = String::new();
        if condition != 1 {
            text += " when ";
            self.condition(condition, &mut text);
        }
        text
    }

    fn condition(&self, condition: Condition, text: &mut String) {
        let Some(node) = condition.checked_sub(2).map(|at| &self.summary.nodes[at as usize]) else {
            return *text += if condition == 0 { "false" } else { "true" };
        };
        if text.len() > LONGEST {
            return *text += "…";
        }
        let test = self.expr(node.test);
        match node.sides {
            [0, 1] => *text += &test,
            [1, 0] => *text += &format!("!{test}"),
            [0, rest] | [rest, 0] => {
                *text += &format!("{}{test} && ", if node.sides[0] == 0 { "" } else { "!" });
                self.condition(rest, text);
            }
            [no, yes] => {
                *text += &format!("({test} ? ");
                self.condition(yes, text);
                *text += " : ";
                self.condition(no, text);
                *text += ")";
            }
        }
    }

    fn expr(&self, Expr { atom, scale, offset }: Expr) -> String {
        match (scale, offset) {
            (0, _) => offset.to_string(),
            (1, 0) => self.atoms[atom as usize].clone(),
            (1, _) => format!("({}{offset:+})", self.atoms[atom as usize]),
            _ => format!("({scale}*{}{offset:+})", self.atoms[atom as usize]),
        }
    }

    fn atom(&self, index: u32) -> String {
        let atom = &self.summary.atoms[index as usize];
        let name = |entity: u32| self.program.display_name(self.summary.entities[entity as usize]);
        match &atom.form {
            Form::Parameter(index) | Form::Copied(index, _) => format!("arg{index}"),
            Form::Variadic(_) => "...".to_owned(),
            &Form::Entity(entity) => format!("&{}", name(entity)),
            &Form::Local(function, slot) => format!("&{}.local{}", name(function), slot.0),
            Form::Load { address, .. } => {
                let holder = self.expr(Expr { offset: 0, ..*address });
                format!("{holder}->{}{}", address.offset, if atom.late { "'" } else { "" })
            }
            Form::Length { text, .. } => format!("length({})", self.expr(*text)),
            Form::Parsed(text) => format!("parse({})", self.expr(*text)),
            Form::Sum(parts) => {
                format!("({})", parts.iter().map(|&part| self.expr(part)).collect::<Vec<_>>().join(" + "))
            }
            Form::Operation(operation, operands) => {
                let [a, b] = operands.map(|operand| self.expr(operand));
                match operation {
                    Operation::Binary(op, _) => format!("({a} {} {b})", symbol(*op)),
                    Operation::Pure(_) | Operation::Derived(_) => format!("f({a}, {b})"),
                    Operation::Least => format!("min({a}, {b})"),
                    Operation::Wrap { bits, signed } => format!("{}{bits}({a})", if *signed { 'i' } else { 'u' }),
                    Operation::IsZero => format!("({a} == 0)"),
                    Operation::IsNegative => format!("({a} < 0)"),
                    Operation::IsBelow => format!("({a} <u {b})"),
                }
            }
            Form::Resource { role, size } => {
                let family = if let Role::Owned(family) = role { &family.name } else { "block" };
                format!("{family}#{index}({})", size.map_or("?".to_owned(), |size| self.expr(size)))
            }
            &Form::Choice(condition, [a, b]) => {
                format!("({}{}, else {})", self.expr(a), self.when(condition), self.expr(b))
            }
            Form::Counter { .. } => format!("iteration#{index}"),
            Form::Failure => "failure".to_owned(),
            Form::Unknown { is_tainted, .. } => format!("{}#{index}", if *is_tainted { "tainted" } else { "unknown" }),
        }
    }
}
