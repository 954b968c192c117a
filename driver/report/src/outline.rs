//! Splits a source file into statements and comments, so that neither layout nor comments change a fingerprint.

use std::collections::BTreeMap;
use std::ops::Range;

/// How much of a statement identifies it.
const LONGEST: usize = 1024;

#[derive(Default)]
pub struct Outline {
    /// The file without its comments and white space.
    code: Vec<u8>,
    /// Where each statement ends, in the file and in `code`.
    ends: Vec<(usize, usize)>,
    pub comments: Vec<Comment>,
    /// Where each `#define` lies, from its `#`.
    pub definitions: Vec<Range<usize>>,
    /// Where each pair of braces outside the directives ends, by where it starts.
    blocks: BTreeMap<usize, usize>,
}

pub struct Comment {
    pub span: Range<usize>,
    /// Code stands before it on its line.
    pub trailing: bool,
}

impl Outline {
    pub fn new(text: &[u8], python: bool) -> Self {
        let mut outline = Self::default();
        let mut at = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let (mut depth, mut directive, mut code_on_line) = (0_u32, false, false);
        let (mut definition, mut open) = (None, Vec::new());
        while let Some(rest @ [byte, ..]) = text.get(at..) {
            if let Some(length) = comment_length(rest, python) {
                outline.comments.push(Comment { span: at..at + length, trailing: code_on_line });
                at += length;
                continue;
            }
            let mut length = 1;
            match byte {
                b'\\' if rest[1..].starts_with(b"\r\n") => length = 3,
                b'\\' if rest[1..].starts_with(b"\n") => length = 2,
                b'\n' | b'\r' => {
                    if directive || (python && depth == 0) {
                        outline.end_statement(at);
                    }
                    outline.definitions.extend(definition.take().map(|start| start..at));
                    (directive, code_on_line) = (false, false);
                }
                _ if byte.is_ascii_whitespace() => {}
                _ => {
                    match byte {
                        b'#' if !code_on_line => {
                            outline.end_statement(at);
                            directive = true;
                            definition = rest[1..].trim_ascii_start().starts_with(b"define").then_some(at);
                        }
                        b'"' | b'\'' => length = literal_length(&text[..at], rest),
                        b'(' => depth += 1,
                        b')' => depth = depth.saturating_sub(1),
                        b'{' | b'}' if !python => depth = 0,
                        _ => {}
                    }
                    match byte {
                        b'{' if !directive => open.push(at),
                        b'}' if !directive => outline.blocks.extend(open.pop().map(|start| (start, at + 1))),
                        _ => {}
                    }
                    code_on_line = true;
                    if !b";{}".contains(byte) || depth > 0 || python {
                        outline.code.extend(rest[..length].iter().filter(|byte| !byte.is_ascii_whitespace()));
                    } else {
                        outline.end_statement(at + 1);
                    }
                    if depth == 0 && !directive && !python && outline.ends_heading(rest.get(1)) {
                        outline.end_statement(at + 1);
                    }
                }
            }
            at += length;
        }
        outline.definitions.extend(definition.map(|start| start..text.len()));
        outline.end_statement(text.len());
        outline
    }

    /// Whether a heading such as `if (x)` has just ended. It stands alone, so that braces around its body do not matter.
    fn ends_heading(&self, next: Option<&u8>) -> bool {
        let statement = &self.code[self.ends.last().map_or(0, |last| last.1)..];
        let word_goes_on = next.is_some_and(|&next| next.is_ascii_alphanumeric() || next == b'_');
        match statement {
            b"else" | b"do" => !word_goes_on,
            [.., b')'] => {
                ["if(", "for(", "while(", "switch("].iter().any(|start| statement.starts_with(start.as_bytes()))
            }
            _ => false,
        }
    }

    pub fn statements(&self) -> usize {
        self.ends.len()
    }

    /// Lone braces and semicolons belong to the statement before them.
    fn end_statement(&mut self, at: usize) {
        match self.ends.last_mut() {
            Some(last) if last.1 == self.code.len() => last.0 = at,
            None if self.code.is_empty() => {}
            _ => self.ends.push((at, self.code.len())),
        }
    }

    /// The index of the statement that holds `offset`, or else the next one.
    pub fn statement_at(&self, offset: usize) -> usize {
        self.ends.partition_point(|&(end, _)| end <= offset)
    }

    /// Empty past either end of the file.
    pub fn code(&self, statement: usize) -> &[u8] {
        let Some(&(_, end)) = self.ends.get(statement) else { return &[] };
        let start = statement.checked_sub(1).map_or(0, |before| self.ends[before].1);
        &self.code[start..end.min(start + LONGEST)]
    }

    /// Where the function ends, if what follows `offset` in `text` is the heading of one.
    pub fn function_after(&self, text: &[u8], offset: usize) -> Option<usize> {
        let statement = self.statement_at(offset);
        let code = self.code(statement);
        let others = ["#", "if(", "ifconstexpr(", "for(", "while(", "switch(", "catch(", "namespace"];
        if !code.contains(&b'(') || others.iter().any(|start| code.starts_with(start.as_bytes())) {
            return None;
        }
        let (&start, &(mut end)) = self.blocks.range(offset..self.end(statement)?).next()?;
        // The braces may be those of a type with an attribute, of an initialiser, or of a constructor's member.
        let goes_on = |end: usize| matches!(text[end..].trim_ascii_start().first(), Some(b',' | b'{'));
        let is_constructor = code.windows(2).any(|pair| pair == b"):");
        while is_constructor && goes_on(end) {
            end = *self.blocks.range(end..).next()?.1;
        }
        let is_declaration = text[end..].starts_with(b";") && !text[..start].trim_ascii_end().ends_with(b")");
        (!is_declaration).then_some(end)
    }

    /// Where the statement ends in the file.
    pub fn end(&self, statement: usize) -> Option<usize> {
        Some(self.ends.get(statement)?.0)
    }
}

fn comment_length(text: &[u8], python: bool) -> Option<usize> {
    match (text, python) {
        ([b'/', b'/', ..], false) | ([b'#', ..], true) => {
            Some(memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()))
        }
        ([b'/', b'*', rest @ ..], false) => Some(memchr::memmem::find(rest, b"*/").map_or(text.len(), |at| at + 4)),
        _ => None,
    }
}

/// `text` starts with a quote. A literal that is not closed ends with its line.
fn literal_length(before: &[u8], text: &[u8]) -> usize {
    let word = before.rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next().unwrap_or_default();
    if text[0] == b'\'' && !matches!(word, b"" | b"L" | b"u" | b"U" | b"u8" | b"case" | b"return" | b"f" | b"r" | b"b")
    {
        return 1; // A digit separator, as in 1'000.
    }
    if matches!(word, b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
        && let Some(open) = text.iter().take(18).position(|&byte| byte == b'(')
    {
        let close = [b")", &text[1..open], b"\""].concat();
        return memchr::memmem::find(text, &close).map_or(text.len(), |at| at + close.len());
    }
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'\\' => at += if text[at + 1..].starts_with(b"\r\n") { 3 } else { 2 },
            b'\n' | b'\r' => return at,
            _ if byte == text[0] => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(text: &str) -> Vec<String> {
        let outline = Outline::new(text.as_bytes(), false);
        (0..outline.ends.len()).map(|index| String::from_utf8_lossy(outline.code(index)).into_owned()).collect()
    }

    #[test]
    fn layout_and_comments_do_not_matter() {
        let expected = ["#include<a.h>", "voidf()", "for(i=0;i<4;i++)", "a[i]=';'", "g(\"//}\",1'000)"];
        let tight = "#include <a.h>\nvoid f(){for(i=0;i<4;i++)a[i]=';';g(\"//}\",1'000);}";
        let loose = "\u{feff}# include \\\r\n <a.h> // ;\r\nvoid f()\r\n{\r\n\tfor (i = 0; i < 4; i++) /* ; */\r\n\
                     { a[i] = ';'; }\r\ng(\"//}\",\r\n1'000);\r\n}\r\n";
        assert_eq!(statements(tight), expected);
        assert_eq!(statements(loose), expected);
    }

    #[test]
    fn a_literal_holds_no_comment() {
        let text = "a = R\"x(\" // no\n /* no */ )\" )x\"; b = \"\\\" // no\"; c = '\"'; // yes\n/* yes";
        let outline = Outline::new(text.as_bytes(), false);
        let comments: Vec<_> =
            outline.comments.iter().map(|found| (&text[found.span.clone()], found.trailing)).collect();
        assert_eq!(comments, [("// yes", true), ("/* yes", false)]);
    }

    #[test]
    fn a_file_may_end_anywhere() {
        let text = "#if A \\\r\nx = R\"(a)\" \"b\\\r\n\\\"\" '\\'' /* c */; } // d\n";
        for end in 0..=text.len() {
            let outline = Outline::new(&text.as_bytes()[..end], false);
            assert_eq!(outline.ends.last().map_or(0, |last| last.0), end);
        }
    }
}
