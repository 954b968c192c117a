//! Vtables and type information, as the Itanium C++ ABI lays them out.

use super::memory::Memory;

/// The word of a `type_info` at which a list of bases starts.
const FIRST_OF_MANY: isize = 3;

/// How a `type_info` lists its class's bases.
#[derive(Clone, Copy)]
enum Bases {
    None,
    One,
    Many,
}

/// A class, by its `type_info`.
#[derive(Clone, Copy)]
pub struct Class {
    info: usize,
    bases: Bases,
    /// Mangled.
    pub name: &'static str,
}

/// The two words before the functions of a vtable.
#[derive(Clone, Copy)]
pub struct Header {
    /// From the part of an object that points to this vtable, to the whole. During construction the whole is the base
    /// that is being made, and `class` is that base's.
    pub to_top: isize,
    /// `None` if it was compiled without RTTI.
    pub class: Option<Class>,
}

impl Header {
    pub fn of(memory: &Memory, table: usize) -> Option<Self> {
        let (to_top, info) = (memory.word(table, -2)? as isize, memory.word(table, -1)?);
        let class = if info == 0 { None } else { Some(Class::at(memory, info)?) };
        i32::try_from(to_top).is_ok().then_some(Self { to_top, class })
    }
}

pub fn name_of(memory: &Memory, info: usize) -> Option<&'static str> {
    // GCC stars the names of a file's own classes.
    memory.text(memory.word(info, 1)?).map(|name| name.trim_start_matches('*'))
}

impl Class {
    fn at(memory: &Memory, info: usize) -> Option<Self> {
        // The kinds are told by name, as a process may hold several C++ libraries.
        let kind = memory.word(memory.word(info, 0)?, -1)?;
        let bases = |kind| match name_of(memory, kind)? {
            "N10__cxxabiv117__class_type_infoE" => Some(Bases::None),
            "N10__cxxabiv120__si_class_type_infoE" => Some(Bases::One),
            "N10__cxxabiv121__vmi_class_type_infoE" => Some(Bases::Many),
            _ => None,
        };
        // For `std::ios::failure`, libstdc++ has a kind with one of those as its private base.
        let bases = bases(kind).or_else(|| bases(memory.word(kind, FIRST_OF_MANY)?))?;
        Some(Self { info, bases, name: name_of(memory, info)? })
    }

    /// Whether an object of this class at `start` has a part of the class `name` at `part`. `None` if the object or the
    /// type information cannot be read.
    pub fn has_part(self, memory: &Memory, start: usize, name: &str, part: usize) -> Option<bool> {
        const VIRTUAL: isize = 1;
        const FLAG_BITS: u32 = 8;
        if self.name == name {
            return Some(start == part);
        }
        let within =
            |index, start| Self::at(memory, memory.word(self.info, index)?)?.has_part(memory, start, name, part);
        match self.bases {
            Bases::None => Some(false),
            Bases::One => within(2, start),
            Bases::Many => {
                // After 32 bits of flags comes the count, and then each base's `type_info` with its offset and flags.
                for index in (0..memory.word(self.info, 2)? as isize >> 32).map(|base| FIRST_OF_MANY + 2 * base) {
                    let place = memory.word(self.info, index + 1)? as isize;
                    let mut offset = place >> FLAG_BITS;
                    if place & VIRTUAL != 0 {
                        offset = memory.word(memory.word(start, 0)?.wrapping_add_signed(offset), 0)? as isize;
                    }
                    if within(index, start.wrapping_add_signed(offset))? {
                        return Some(true);
                    }
                }
                Some(false)
            }
        }
    }
}
