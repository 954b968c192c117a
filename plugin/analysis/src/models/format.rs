//! The syntax of `printf` and `scanf` formats.

use coretrace_ir::{Call, Module, Operand};

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Amount {
    #[default]
    Absent,
    Fixed(i64),
    /// `*`: the next argument, or in `scanf` no argument at all.
    Star,
}

#[derive(Default, PartialEq, Debug)]
pub struct Conversion {
    pub width: Amount,
    pub precision: Amount,
    /// `hh`, `h`, `l`, `ll` and so on.
    pub length: String,
    pub letter: char,
    /// Characters other than space stand between it and the conversion before.
    pub follows_text: bool,
}

/// The count of plain characters, and the conversions. `None` for numbered arguments or a broken format.
pub fn parse(format: &[u32], scans: bool) -> Option<(i64, Vec<Conversion>)> {
    let mut characters = format.iter().map(|&unit| char::from_u32(unit).unwrap_or('?')).peekable();
    let (mut plain, mut follows_text, mut conversions) = (0, false, Vec::new());
    let amount = |characters: &mut std::iter::Peekable<_>| {
        let is_star = characters.next_if_eq(&'*').is_some();
        let digits: String = std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).collect();
        if is_star {
            Amount::Star
        } else {
            digits.parse::<i32>().map_or(Amount::Absent, |count| Amount::Fixed(count.into()))
        }
    };
    while let Some(character) = characters.next() {
        if character != '%' || characters.next_if_eq(&'%').is_some() {
            plain += 1;
            follows_text |= !character.is_whitespace();
            continue;
        }
        while characters.next_if(|&flag| "-+ #0'".contains(flag)).is_some() {}
        let width = amount(&mut characters);
        let precision = characters.next_if_eq(&'.').map_or(Amount::Absent, |_| amount(&mut characters));
        // To `printf`, `m` is a conversion.
        let modifiers = if scans { "hlLqjztm" } else { "hlLqjzt" };
        let length = std::iter::from_fn(|| characters.next_if(|&modifier| modifiers.contains(modifier))).collect();
        let letter = characters.next().filter(|&letter| "diuoxXfFeEgGaAcCsSpn[".contains(letter))?;
        if letter == '[' {
            characters.next_if_eq(&'^');
            characters.next();
            characters.find(|&end| end == ']')?;
        }
        conversions.push(Conversion {
            width,
            precision,
            length,
            letter,
            follows_text: std::mem::take(&mut follows_text),
        });
    }
    Some((plain, conversions))
}

impl Conversion {
    pub fn integer_bytes(&self, word: i64) -> i64 {
        match self.length.as_str() {
            "hh" => 1,
            "h" => 2,
            "" => 4,
            "l" | "z" | "t" => word,
            _ => 8,
        }
    }

    /// The bytes in a character of its string.
    pub fn unit(&self, wide: i64) -> i64 {
        if self.length == "l" || self.letter.is_uppercase() { wide } else { 1 }
    }
}

/// A bit for each argument that a call's literal format prints as a string. Whatever the callee is, it does not keep those.
pub fn printed_strings(module: &Module, call: &Call) -> u32 {
    let conversions = || {
        let (fixed, rest) = call.arguments.split_at_checked(call.fixed as usize).filter(|it| !it.1.is_empty())?;
        let Operand::Symbol(symbol, 0) = fixed.last()?.0 else { return None };
        let text = &module.symbols[symbol].global()?.initializer.as_ref()?.bytes;
        let text: Vec<_> = text.iter().take_while(|&&it| it != 0).map(|&it| it.into()).collect();
        let takes = |it: Conversion| {
            let stars = [it.width, it.precision].into_iter().filter(|&amount| amount == Amount::Star);
            stars.map(|_| false).chain([it.letter == 's' && it.length.is_empty()])
        };
        Some(parse(&text, false)?.1.into_iter().flat_map(takes).collect::<Vec<_>>()).filter(|it| it.len() == rest.len())
    };
    (call.fixed..u32::BITS)
        .zip(conversions().unwrap_or_default())
        .map(|(index, is_string)| u32::from(is_string) << index)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_are_split_into_conversions() {
        let letters = |text: &str| parse(&text.chars().map(u32::from).collect::<Vec<_>>(), false);
        let (plain, conversions) = letters("a%%%-08.*lld %[^]x]").unwrap();
        assert_eq!(plain, 3);
        assert_eq!(
            conversions[0],
            Conversion {
                width: Amount::Fixed(8),
                precision: Amount::Star,
                length: "ll".into(),
                letter: 'd',
                follows_text: true
            }
        );
        assert_eq!((conversions.len(), conversions[1].letter), (2, '['));
        assert_eq!(letters("%1$s"), None);
    }
}
