//! How a process reaches the driver when it cannot write its own file of events, or was not told where.
//!
//! **The spill** is a file in the folder of events, which each process maps as it starts. It so stays in reach with no
//! descriptor left, after `chroot` and under any limit. Its first word counts the bytes that have been claimed after
//! that word. Each entry is a process id and a length, of 32 bits each, and then one record.
//!
//! **The signpost** is a folder that links to the folder of events. Its name is carried by the soft `RLIMIT_LOCKS`,
//! which Linux ignores, and which outlasts an emptied environment, closed descriptors and the death of a parent. Anyone
//! can read a process's limits, and so only the driver's own user can read the link.

pub const SPILL: &str = "spill";
pub const SPILL_SIZE: usize = 16 << 20;
pub const SPILL_HEADER: usize = size_of::<u64>();
pub const ENTRY_HEADER: usize = 2 * size_of::<u32>();

/// Holds the limit, in decimal, which the runtime then sets.
pub const KEY_VARIABLE: &str = "CT_EVENTS_KEY";
pub const SIGNPOST_PARENT: &str = "/tmp";
/// The name of a signpost is this and then its key.
pub const SIGNPOST_PREFIX: &str = "coretrace-";
/// The link, in a signpost.
pub const LINK: &str = "private/events";
/// A process that cannot read the link creates this file in the signpost, if it has something to say.
pub const UNHEARD: &str = "unheard";

pub type Key = [u8; 6];

/// Makes the limit large, and unlike any that a user would set.
const TAG: [u8; 2] = *b"CT";

pub const fn limit_of([a, b, c, d, e, f]: Key) -> u64 {
    u64::from_be_bytes([TAG[0], TAG[1], a, b, c, d, e, f])
}

pub fn key_of(limit: u64) -> Option<Key> {
    let [first, second, key @ ..] = limit.to_be_bytes();
    ([first, second] == TAG && key.iter().all(u8::is_ascii_alphanumeric)).then_some(key)
}

/// The process id and the record of each entry of a spill, and whether those are all that were offered.
pub fn spilled(spill: &[u8]) -> (impl Iterator<Item = (u32, &[u8])>, bool) {
    let (claimed, entries) =
        spill.split_first_chunk().map_or((0, spill), |(count, rest)| (u64::from_ne_bytes(*count), rest));
    let mut rest = &entries[..entries.len().min(claimed as usize)];
    let next = move || {
        let (pid, after) = rest.split_first_chunk()?;
        let (length, after) = after.split_first_chunk()?;
        let (record, after) = after.split_at_checked(u32::from_ne_bytes(*length) as usize)?;
        rest = after;
        Some((u32::from_ne_bytes(*pid), record))
    };
    (core::iter::from_fn(next).filter(|(_, record)| !record.is_empty()), claimed <= entries.len() as u64)
}
