//! The `printf` and `scanf` families.

use super::io::uses_stream;
use super::strings::{Character, UNLIMITED, Wide, reads_up_to, wrote_string};
use super::writes;
use crate::platform::{MACHINE, VaList};

/// Reads a format string. The parts that decide what the arguments are are all ASCII.
struct Format<C>(*const C);

impl<C: Character> Format<C> {
    fn peek(&self) -> u8 {
        // SAFETY: it has not passed the string's end.
        unsafe { self.0.read_unaligned() }.into().min(0xff) as u8
    }

    fn next(&mut self) -> u8 {
        let character = self.peek();
        self.0 = self.0.wrapping_add(usize::from(character != 0));
        character
    }

    fn eat(&mut self, wanted: u8) -> bool {
        self.peek() == wanted && self.next() == wanted
    }

    /// Moves past the next `%` that takes an argument.
    fn find_conversion(&mut self) -> bool {
        loop {
            match self.next() {
                0 => return false,
                b'%' if !self.eat(b'%') => return true,
                _ => {}
            }
        }
    }

    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while self.peek().is_ascii_digit() {
            number = Some(number.unwrap_or(0usize).saturating_mul(10).saturating_add((self.next() - b'0').into()));
        }
        number
    }

    /// The size of an integer with the length modifier that comes next; 16 for that of a `long double`.
    fn size(&mut self) -> usize {
        let size = match self.peek() {
            b'h' => 2,
            b'l' | b'j' | b'z' | b't' => 8,
            b'L' | b'q' => 16,
            _ => return 4,
        };
        match self.next() {
            b'h' if self.eat(b'h') => 1,
            b'l' if self.eat(b'l') => 16,
            _ => size,
        }
    }
}

/// Where an argument is: by its number from 1, or else next.
type Position = Option<usize>;

/// A width or a precision.
#[derive(Clone, Copy)]
enum Amount {
    Fixed(Option<usize>),
    Argument(Position),
}

#[derive(Clone, Copy)]
struct Conversion {
    position: Position,
    width: Amount,
    precision: Amount,
    size: usize,
    letter: u8,
}

/// How an argument is passed.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Word,
    Float,
    LongFloat,
}

impl<C: Character> Format<C> {
    fn position(&mut self) -> Position {
        let start = self.0;
        let number = self.number().filter(|_| self.eat(b'$'));
        if number.is_none() {
            self.0 = start;
        }
        number
    }

    fn amount(&mut self) -> Amount {
        if self.eat(b'*') { Amount::Argument(self.position()) } else { Amount::Fixed(self.number().or(Some(0))) }
    }

    /// The conversions of a `printf`, up to one that it does not know.
    fn conversions(mut self) -> impl Iterator<Item = Conversion> {
        core::iter::from_fn(move || {
            let position = self.find_conversion().then(|| self.position())?;
            while matches!(self.peek(), b'-' | b'+' | b' ' | b'#' | b'0' | b'\'' | b'I') {
                self.next();
            }
            let width = self.amount();
            let precision = if self.eat(b'.') { self.amount() } else { Amount::Fixed(None) };
            let (size, letter) = (self.size(), self.next());
            b"diouxXbBcCpsSnmaAeEfFgG".contains(&letter).then_some(Conversion {
                position,
                width,
                precision,
                size,
                letter,
            })
        })
    }
}

impl Conversion {
    fn class(&self) -> Option<Class> {
        match self.letter.to_ascii_lowercase() {
            b'm' => None,
            b'a' | b'e' | b'f' | b'g' => Some(if self.size == 16 { Class::LongFloat } else { Class::Float }),
            _ => Some(Class::Word),
        }
    }
}

/// The next argument, or 0 for a float.
unsafe fn take(arguments: &mut VaList, class: Class) -> usize {
    if class == Class::Word {
        // SAFETY: the caller says that there is such an argument.
        return unsafe { arguments.word() };
    }
    arguments.skip_float(class == Class::LongFloat);
    0
}

/// The argument with a number. Those before it are passed as the conversions that name them say.
unsafe fn numbered<C: Character>(format: usize, mut arguments: VaList, wanted: usize) -> usize {
    const MOST: usize = 64;
    let class = |number| Format(format as *const C).conversions().find(|it| it.position == Some(number))?.class();
    // SAFETY: a format names every argument up to the last that it uses.
    let all = (1..=MOST).map(|number| unsafe { take(&mut arguments, class(number).unwrap_or(Class::Word)) });
    all.take(wanted).last().filter(|_| wanted <= MOST).unwrap_or(0)
}

/// Checks the strings that a format prints. It stops at a conversion that it does not know.
unsafe fn prints<C: Character>(function: &'static str, format: usize, mut arguments: VaList) {
    if format == 0 {
        return;
    }
    // SAFETY: the program's own format, and the arguments that it says there are.
    unsafe {
        reads_up_to::<C>(function, format, UNLIMITED);
        let mut argument = |position: Position, class| match position {
            Some(number) => numbered::<C>(format, arguments.clone(), number),
            None => take(&mut arguments, class),
        };
        for conversion in Format(format as *const C).conversions() {
            let [_, limit] = [conversion.width, conversion.precision].map(|amount| match amount {
                Amount::Fixed(number) => number,
                Amount::Argument(position) => usize::try_from(argument(position, Class::Word) as i32).ok(),
            });
            let (limit, value) =
                (limit.unwrap_or(UNLIMITED), conversion.class().map(|class| argument(conversion.position, class)));
            match (conversion.letter, value.unwrap_or(0)) {
                (_, 0) => {}
                (b's', string) if conversion.size <= 4 => _ = reads_up_to::<u8>(function, string, limit),
                // A precision counts bytes of output, and so says little of how many characters are read.
                (b's' | b'S', string) if C::SIZE == 1 && limit != UNLIMITED => {
                    _ = reads_up_to::<Wide>(function, string, limit / 4)
                }
                (b's' | b'S', string) => _ = reads_up_to::<Wide>(function, string, limit),
                (b'n', count) => writes(function, count, conversion.size.min(8)),
                _ => {}
            }
        }
    }
}

/// Checks what a format has stored, given how many conversions succeeded.
unsafe fn scanned<C: Character>(function: &'static str, format: usize, mut arguments: VaList, mut count: i32) {
    let mut format = Format(format as *const C);
    while count >= 0 && format.find_conversion() {
        let (skipped, width, allocates) = (format.eat(b'*'), format.number(), format.eat(b'm'));
        let (size, conversion) = (format.size(), format.next());
        if conversion == b'[' {
            _ = (format.eat(b'^'), format.eat(b']'));
            while !matches!(format.next(), 0 | b']') {}
        }
        if skipped {
            continue;
        }

        if count == 0 && conversion != b'n' {
            return;
        }
        count -= i32::from(conversion != b'n');
        let wide = size > 4 || conversion.is_ascii_uppercase();
        // SAFETY: the arguments that the format says there are, which have just been written.
        unsafe {
            let place = arguments.word();
            match conversion {
                _ if allocates => writes(function, place, size_of::<usize>()),
                b'p' => writes(function, place, size_of::<usize>()),
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'n' => writes(function, place, size.min(8)),
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                    writes(function, place, size.min(MACHINE.long_double_bytes() as usize))
                }
                b'c' | b'C' => {
                    writes(function, place, width.unwrap_or(1).saturating_mul(if wide { Wide::SIZE } else { 1 }))
                }
                b's' | b'S' | b'[' if wide => wrote_string::<Wide>(function, place),
                b's' | b'[' => wrote_string::<u8>(function, place),
                _ => return,
            }
        }
    }
}

/// Checks the text of `result` characters that was printed into a buffer with room for `limit`.
fn printed<C: Character>(function: &'static str, to: usize, limit: usize, result: usize) -> usize {
    if let Ok(length) = usize::try_from(result as i32) {
        writes(function, to, (length + 1).min(limit) * C::SIZE);
    }
    result
}

/// Defines a variadic function and the one that takes a `va_list`. The body is given that list as `$list`, and calls the
/// latter's original.
macro_rules! variadic {
    ($(fn $($name:ident / $listed:ident)|+ ($($argument:ident),*) $list:ident $body:block)*) => {
        $(variadic!(@each [$($name $listed)+] ($($argument),*) $list $body);)*
    };
    (@each [$($name:ident $listed:ident)+] $arguments:tt $list:ident $body:block) => {
        $(variadic!(@one $name $listed $arguments $list $body);)+
    };
    (@one $name:ident $listed:ident ($($argument:ident),*) $list:ident $body:block) => {
        mod $name {
            use super::*;
            const NAME: &str = crate::exports::plain_name(stringify!($name));
            unsafe extern "C" fn listed($($argument: usize,)* given: &mut VaList) -> usize {
                let $list = given.clone();
                macro_rules! call {
                    () => { real!($listed($($argument,)* core::ptr::from_mut(given) as usize)) };
                }
                // SAFETY: the arguments are those that the program gave to this very function.
                unsafe { $body }
            }
            unsafe extern "C" fn variadic(all: &mut VaList) -> usize {
                // SAFETY: the named arguments come first.
                unsafe {
                    $(let $argument = all.word();)*
                    listed($($argument,)* all)
                }
            }
            export!(stringify!($listed), listed);
            export_variadic!(stringify!($name), variadic);
        }
    };
}

variadic! {
    fn printf / vprintf | warn / vwarn | warnx / vwarnx(format) list {
        prints::<u8>(NAME, format, list);
        call!()
    }
    fn fprintf / vfprintf(stream, format) list {
        uses_stream(NAME, stream);
        prints::<u8>(NAME, format, list);
        call!()
    }
    fn err / verr | errx / verrx | dprintf / vdprintf | asprintf / vasprintf | syslog / vsyslog
        | __printf_chk / __vprintf_chk(first, format) list {
        prints::<u8>(NAME, format, list);
        call!()
    }
    fn __fprintf_chk / __vfprintf_chk(stream, flag, format) list {
        prints::<u8>(NAME, format, list);
        call!()
    }
    fn sprintf / vsprintf(to, format) list {
        prints::<u8>(NAME, format, list);
        printed::<u8>(NAME, to, UNLIMITED, call!())
    }
    fn __sprintf_chk / __vsprintf_chk(to, flag, room, format) list {
        prints::<u8>(NAME, format, list);
        printed::<u8>(NAME, to, UNLIMITED, call!())
    }
    fn snprintf / vsnprintf(to, limit, format) list {
        prints::<u8>(NAME, format, list);
        printed::<u8>(NAME, to, limit, call!())
    }
    fn __snprintf_chk / __vsnprintf_chk(to, limit, flag, room, format) list {
        prints::<u8>(NAME, format, list);
        printed::<u8>(NAME, to, limit, call!())
    }
    fn wprintf / vwprintf(format) list {
        prints::<Wide>(NAME, format, list);
        call!()
    }
    fn fwprintf / vfwprintf(stream, format) list {
        prints::<Wide>(NAME, format, list);
        call!()
    }
    fn swprintf / vswprintf(to, limit, format) list {
        prints::<Wide>(NAME, format, list);
        printed::<Wide>(NAME, to, limit, call!())
    }
    fn scanf / vscanf | __isoc99_scanf / __isoc99_vscanf | __isoc23_scanf / __isoc23_vscanf(format) list {
        let count = call!();
        scanned::<u8>(NAME, format, list, count as i32);
        count
    }
    fn fscanf / vfscanf | __isoc99_fscanf / __isoc99_vfscanf | __isoc23_fscanf / __isoc23_vfscanf(stream, format) list {
        let count = call!();
        scanned::<u8>(NAME, format, list, count as i32);
        count
    }
    fn sscanf / vsscanf | __isoc99_sscanf / __isoc99_vsscanf | __isoc23_sscanf / __isoc23_vsscanf(from, format) list {
        reads_up_to::<u8>(NAME, from, UNLIMITED);
        let count = call!();
        scanned::<u8>(NAME, format, list, count as i32);
        count
    }
    fn swscanf / vswscanf | __isoc99_swscanf / __isoc99_vswscanf | __isoc23_swscanf / __isoc23_vswscanf(from, format) list {
        reads_up_to::<Wide>(NAME, from, UNLIMITED);
        let count = call!();
        scanned::<Wide>(NAME, format, list, count as i32);
        count
    }
}
