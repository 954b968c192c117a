//! The faults that show in the source's types and spelling, which clang's front end sees and the IR has lost.

use crate::facts::file_path;
use coretrace_compdb::resolve;
use coretrace_finding::{ANALYSIS_INCOMPLETE, Finding, Fix, Place, Rule, Severity};
use coretrace_ir::{Module, Op, Operand};
use std::path::Path;

const FORMAT_MISMATCH: Rule = Rule {
    id: "VariadicFormatMismatch",
    cwe: 685,
    title: "Format string does not match its arguments",
    explanation: "A `printf` or `scanf` format asks for more arguments than the call passes, or for another type. The \
        function then reads or writes memory that is not the argument's.\n\n\
        The rule speaks for every function that is declared with a `format` attribute. It is silent where the two \
        types differ in name alone, as `long` and `long long` do on a 64-bit machine.\n\n\
        Pass one argument for each conversion, and use the conversion of its type: `%zu` for `size_t`, `%ld` for `long`.",
    severity: Severity::Warning,
};

const SIZEOF_PITFALL: Rule = Rule {
    id: "SizeofPitfall",
    cwe: 467,
    title: "sizeof measures a pointer, not what it points to",
    explanation: "`sizeof` is applied to a pointer where the size of the buffer is meant, so a copy, a fill or a count \
        covers the wrong number of bytes.\n\n\
        The rule speaks when the pointer's size is the length of a memory or string call on that pointer, when it is \
        divided by an element's size, and when the pointer is a parameter written as an array.\n\n\
        Write `sizeof *pointer`, or pass the length along with the pointer.",
    severity: Severity::Warning,
};

const GETS: Rule = Rule {
    id: "UnsafeFunction.DeprecatedGets",
    cwe: 676,
    title: "Call to gets",
    explanation: "`gets` cannot be told the size of its buffer, so a long line of input overflows it. C11 removed the \
        function.\n\nUse `fgets(buffer, sizeof buffer, stdin)`.",
    severity: Severity::Warning,
};

pub static RULES: &[&Rule] = &[&FORMAT_MISMATCH, &SIZEOF_PITFALL, &GETS, &ANALYSIS_INCOMPLETE];

/// Clang's warnings, and the rule that each stands for.
const WARNINGS: &[(&str, &Rule)] = &[
    ("format", &FORMAT_MISMATCH),
    ("format-insufficient-args", &FORMAT_MISMATCH),
    ("format-extra-args", &FORMAT_MISMATCH),
    ("sizeof-pointer-memaccess", &SIZEOF_PITFALL),
    ("sizeof-pointer-div", &SIZEOF_PITFALL),
    ("sizeof-array-argument", &SIZEOF_PITFALL),
    ("sizeof-array-decay", &SIZEOF_PITFALL),
];

pub fn flags() -> impl Iterator<Item = String> {
    WARNINGS.iter().map(|(name, _)| format!("-W{name}")).chain(["-fdiagnostics-parseable-fixits".to_owned()])
}

/// `messages` are what clang said while it compiled `module` in `directory`.
pub fn findings(messages: &str, directory: &Path, module: &Module) -> Vec<Finding> {
    let (lines, mut findings) = (messages.lines().collect::<Vec<_>>(), Vec::new());
    for (index, line) in lines.iter().enumerate() {
        let Some(finding) = warning(line, directory, module) else { continue };
        let details = lines[index + 1..].iter().take_while(|line| line.starts_with(' ') || line.starts_with("fix-it:"));
        let mut fixes: Vec<_> = details.filter_map(|line| fix(line)).collect();
        findings.push(Finding { fix: fixes.pop().filter(|_| fixes.is_empty()), ..finding });
    }
    findings.extend(calls_to_gets(module));
    findings
}

/// Reads `fix-it:"FILE":{LINE:COLUMN-LINE:COLUMN}:"TEXT"`.
fn fix(line: &str) -> Option<Fix> {
    let (range, text) = line.strip_prefix("fix-it:")?.rsplit_once("\":{")?.1.split_once("}:\"")?;
    let numbers: Vec<u32> = range.split([':', '-']).map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [line, start, last_line, end] = numbers[..] else { return None };
    let text = text.strip_suffix('"').filter(|text| line == last_line && !text.contains('\\'))?;
    Some(Fix { line, start, end, text: text.to_owned() })
}

/// Reads `FILE:LINE:COLUMN: warning: MESSAGE [-WNAME]`.
fn warning(line: &str, directory: &Path, module: &Module) -> Option<Finding> {
    let (at, rest) = line.split_once(": warning: ").filter(|_| !line.starts_with(' '))?;
    let (message, name) = rest.strip_suffix(']')?.rsplit_once(" [-W")?;
    let (_, rule) = WARNINGS.iter().find(|(known, _)| *known == name)?;
    if name == "format" && is_harmless_format(message, module.target.pointer_bytes) {
        return None;
    }
    let mut parts = at.rsplitn(3, ':');
    let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let file = resolve(directory, parts.next()?);
    let function = enclosing(module, &file, line).unwrap_or_default().to_owned();
    Some(rule.finding(Place { file: file.to_string_lossy().into_owned(), line, column, function }, message.to_owned()))
}

/// Whether a `-Wformat` warning is about style, or about two types that are passed alike.
fn is_harmless_format(message: &str, pointer_bytes: u8) -> bool {
    let Some((wanted, passed)) =
        message.strip_prefix("format specifies type ").and_then(|rest| rest.split_once(" but "))
    else {
        return !message.contains("argument") || message.contains("should not be used as format arguments");
    };
    match (passed_as(wanted, pointer_bytes), passed_as(passed, pointer_bytes)) {
        (Some(wanted), Some(passed)) => wanted == passed,
        _ => false,
    }
}

/// How many pointers lead to an integer of what size, for the last type that `text` quotes: in `'size_t' (aka 'unsigned
/// long')` that is the real one.
fn passed_as(text: &str, pointer_bytes: u8) -> Option<(usize, u8)> {
    let spelled = text.rsplit('\'').nth(1)?;
    let depth = spelled.matches('*').count();
    let words =
        spelled.split([' ', '*']).filter(|word| !["", "const", "volatile", "signed", "unsigned"].contains(word));
    let bytes = match words.collect::<Vec<_>>()[..] {
        ["char" | "short" | "bool" | "_Bool"] if depth == 0 => 4,
        ["char"] => 1,
        ["short"] => 2,
        ["int"] => 4,
        ["long"] => pointer_bytes.max(4),
        ["long", "long"] => 8,
        _ => return None,
    };
    // Where `int` has 16 bits, these sizes are not the real ones.
    (pointer_bytes >= 4).then_some((depth, bytes))
}

/// The function that begins last, at or before `line`.
fn enclosing<'a>(module: &'a Module, file: &Path, line: u32) -> Option<&'a str> {
    let ids: Vec<_> = module.files.ids().filter(|&id| file_path(module, id) == file).collect();
    let before = module.functions().filter(|(_, body)| ids.contains(&body.location.file) && body.location.line <= line);
    before.max_by_key(|(_, body)| body.location.line).map(|(id, _)| module.symbols[id].name.as_str())
}

/// Clang warns of `gets` only where a header calls it deprecated, and programs that still use it declare it themselves.
fn calls_to_gets(module: &Module) -> Vec<Finding> {
    let Some((gets, _)) = module.symbols.iter().find(|(_, symbol)| symbol.name == "gets" && !symbol.is_defined())
    else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for (id, body) in module.functions() {
        for inst in body.insts.values() {
            if matches!(&inst.op, Op::Call(call) if call.callee == Operand::Symbol(gets, 0)) {
                let at = inst.location;
                let file = file_path(module, at.file).to_string_lossy().into_owned();
                let place = Place { file, line: at.line, column: at.column, function: module.symbols[id].name.clone() };
                findings.push(
                    GETS.finding(place, "`gets` reads a line of any length into a buffer; use `fgets`".to_owned()),
                );
            }
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mismatch_counts_only_where_the_types_are_passed_differently() {
        let harmless = |wanted: &str, passed: &str, pointer_bytes| {
            is_harmless_format(
                &format!("format specifies type {wanted} but the argument has type {passed}"),
                pointer_bytes,
            )
        };
        assert!(harmless("'long long'", "'int64_t' (aka 'long')", 8));
        assert!(!harmless("'long long'", "'long'", 4));
        assert!(harmless("'unsigned int'", "'uint32_t' (aka 'unsigned long')", 4));
        assert!(!harmless("'int'", "'size_t' (aka 'unsigned long')", 8));
        assert!(!harmless("'int *'", "'short *'", 8));
        assert!(!harmless("'char *'", "'int'", 8));
        assert!(!harmless("'double'", "'int'", 8));
    }
}
