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
            Some(known) => (if known.time > unknown.time { known } else { unknown }, Entry::Changed),
            None => (unknown, if unknown.time == 0 { Entry::Exact } else { Entry::Likely }),
        }
    }

    pub fn has_run_unknown_code(&self, epoch: Epoch) -> bool {
        self.event(epoch).unknown.time != 0
    }

    pub fn total(&self, epoch: Epoch) -> &Footprint {
        &self.event(epoch).total
    }

    /// The events of either path. Those that both have had last stay, and one stands for all the others since they parted.
    pub fn join(&mut self, mut a: Epoch, mut b: Epoch, version: Version) -> Epoch {
        let mut common = Vec::new();
        while a != b && common.len() < self.most && self.event(a).at.version == self.event(b).at.version {
            common.push([a, b]);
            (a, b) = (self.event(a).parent, self.event(b).parent);
        }
        let mut epoch = a;
        if a != b {
            let (mut fields, mut time) = (Footprint::default(), 0);
            let unknown = [a, b].map(|epoch| self.event(epoch).unknown.version);
            while a != b {
                let later = if a > b { &mut a } else { &mut b };
                let event = self.event(*later);
                fields.add(&event.fields);
                (time, *later) = (time.max(event.at.time), event.parent);
            }
            let is_unknown = unknown.iter().any(|&it| it != self.event(a).unknown.version);
            epoch = self.add(a, Moment { version, time }, &fields, is_unknown);
        }
        for pair in common.into_iter().rev() {
            let [own, theirs] = pair.map(|epoch| self.event(epoch));
            let (mut fields, at) = (own.fields, Moment { time: own.at.time.max(theirs.at.time), ..own.at });
            fields.add(&theirs.fields);
            let is_unknown = [own, theirs].iter().any(|event| event.unknown.version == at.version);
            epoch = self.add(epoch, at, &fields, is_unknown);
        }
        epoch
    }
}
