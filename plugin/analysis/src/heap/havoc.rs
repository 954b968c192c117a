//! When calls may have changed which fields. A path points into a tree of such events, and memory is compared with it
//! only when it is read, so a call costs nothing for the objects that it may change.

use crate::domain::{Entry, Version};
use crate::program::{Field, Footprint};

/// A path's latest event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u32);

/// What was written is as of `version`, and what was overwritten as of the one after it.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub version: Version,
    /// What was written before this is stale. Only after a merge is it earlier than `version`.
    pub time: Version,
}

struct Event {
    parent: Epoch,
    at: Moment,
    /// What code that is in sight may have written: in this event, and up to it.
    fields: Footprint,
    total: Footprint,
    /// The last call of unknown code, or else the function's entry.
    unknown: Moment,
}

pub struct Havocs {
    events: Vec<Event>,
    /// How many events are searched for a field.
    most: usize,
}

impl Havocs {
    pub const START: Epoch = Epoch(0);

    pub fn new(version: Version, most: usize) -> Self {
        let (at, none) = (Moment { version, time: 0 }, Footprint::default());
        Self { events: vec![Event { parent: Self::START, at, fields: none, total: none, unknown: at }], most }
    }

    fn event(&self, epoch: Epoch) -> &Event {
        &self.events[epoch.0 as usize]
    }

    pub fn add(&mut self, parent: Epoch, at: Moment, fields: &Footprint, is_unknown: bool) -> Epoch {
        let Event { mut total, unknown, .. } = *self.event(parent);
        total.add(fields);
        self.events.push(Event { parent, at, fields: *fields, total, unknown: if is_unknown { at } else { unknown } });
        Epoch(self.events.len() as u32 - 1)
    }

    /// The last time that code which is in sight may have written the field.
    pub fn last_known(&self, mut epoch: Epoch, field: Field) -> Option<Moment> {
        self.event(epoch).total.contains(field).then_some(())?;
        for _ in 0..self.most {
            if self.event(epoch).fields.contains(field) {
                break;
            }
            epoch = self.event(epoch).parent;
        }
        Some(self.event(epoch).at)
    }

    /// The last time that any code may have, and how far what is there now is what was there on entry.
    pub fn last(&self, epoch: Epoch, field: Field) -> (Moment, Entry) {
        let unknown = self.event(epoch).unknown;
        match self.last_known(epoch, field) {
            Some(known) => {
                let (version, time) = (known.version.max(unknown.version), known.time.max(unknown.time));
                (Moment { version, time }, Entry::Changed)
            }
            None => (unknown, if unknown.time == 0 { Entry::Exact } else { Entry::Likely }),
        }
    }

    pub fn has_run_unknown_code(&self, epoch: Epoch) -> bool {
        self.event(epoch).unknown.time != 0
    }

    pub fn total(&self, epoch: Epoch) -> &Footprint {
        &self.event(epoch).total
    }

    /// One event for all that has happened on either path since they parted.
    pub fn join(&mut self, mut a: Epoch, mut b: Epoch, version: Version) -> Epoch {
        let (mut fields, mut time) = (Footprint::default(), 0);
        let unknown = [a, b].map(|epoch| self.event(epoch).unknown);
        while a != b {
            let later = if a > b { &mut a } else { &mut b };
            let event = self.event(*later);
            fields.add(&event.fields);
            (time, *later) = (time.max(event.at.time), event.parent);
        }
        self.add(a, Moment { version, time }, &fields, unknown[0].version != unknown[1].version)
    }
}
