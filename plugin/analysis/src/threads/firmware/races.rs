//! What one context can break by preempting another.

use super::polling::polls;
use crate::threads::conflicts::for_each_pair;
use crate::threads::describe::Walked;
use crate::threads::hazard::{Harm, Hazard, Role};
use crate::threads::log::{Access, Act, Thread};
use crate::threads::order::{Order, Relation, is_settled};
use crate::threads::value::{Kind, Mask, ThreadId, Value};
use rustc_hash::{FxHashMap, FxHashSet};

struct Races<'r, 'a> {
    walked: Walked<'r, 'a>,
    order: &'r Order<'r, 'a>,
    /// Whether a context writes anything under a lock that it holds. If it only reads, it hands nothing over.
    writes_under: FxHashMap<(ThreadId, Value), bool>,
}

/// `rival` can run in the middle of what `victim` belongs to.
struct Race<'l> {
    victim: &'l Access,
    rival: &'l Access,
    harm: Harm,
    is_sure: bool,
}

fn writes(access: &Access) -> bool {
    access.act == Act::Write || access.changes
}

pub fn hazards<'a>(walked: Walked<'_, 'a>, order: &Order<'_, 'a>) -> Vec<Hazard> {
    let (Walked { log, names, .. }, mut writes_under) = (walked, FxHashMap::default());
    for access in &log.accesses {
        for held in &access.at.held {
            *writes_under.entry((access.at.thread, held.lock)).or_default() |= writes(access);
        }
    }
    let races = Races { walked, order, writes_under };
    let (mut found, mut polled) = (Vec::new(), Vec::new());
    for_each_pair(log, names, |a, b| {
        let is_use = |access: &Access| !matches!(access.act, Act::Free | Act::Expire);
        let are_threads = [a, b].iter().all(|it| races.thread(it).role == Role::Thread);
        if is_use(a) && !are_threads && is_settled(names, a.place) {
            for (victim, rival) in [(a, b), (b, a)] {
                found.extend(races.race(victim, rival));
                polled.extend(races.is_polled(victim, rival).then_some((victim, rival)));
            }
        }
    });
    // One word that is used without its lock does no harm. Two may disagree.
    let mut places = FxHashMap::<_, FxHashSet<_>>::default();
    let user =
        |race: &Race| <[_; 2]>::from(races.blamed(race)).map(|it| (it.at.thread, walked.function_at(it.at.site)));
    for race in found.iter().filter(|race| race.harm == Harm::Unguarded) {
        places.entry(user(race)).or_default().insert(race.victim.place.max(race.rival.place));
    }
    found.retain(|race| race.harm != Harm::Unguarded || places[&user(race)].len() > 1);
    found.sort_by_key(|race| (race.harm, !race.is_sure, races.blamed(race).0.at.time));

    let (mut hazards, mut told, mut blamed) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
    for race in found {
        let ((here, other), place) = (races.blamed(&race), race.victim.place.max(race.rival.place));
        let is_first_of_function = blamed.insert(user(&race));
        if (is_first_of_function || race.harm != Harm::Unguarded) && told.insert(place) {
            hazards.push(Hazard::Preempted {
                object: walked.name(place),
                is_global: matches!(names.atoms.kind(place), Kind::Entity(_)),
                here: walked.party(here),
                other: walked.party(other),
                is_victim: std::ptr::eq(here, race.victim),
                harm: race.harm,
                is_sure: race.is_sure,
            });
        }
    }
    for (read, write) in polled {
        hazards.push(Hazard::Polled {
            flag: walked.name(read.place),
            read: walked.party(read),
            write: walked.party(write),
        });
    }
    hazards
}

/// The first update in a handler that another would break if it could interrupt it, and that one's write.
pub fn between_handlers<'l, 'a>(walked: Walked<'l, 'a>, order: &Order<'_, 'a>) -> Option<(&'l Access, &'l Access)> {
    first_lost_update(walked, order, |races, victim, rival| {
        let is_in_handler = |access| races.thread(access).role == Role::Interrupt && races.thread(access).returns;
        is_in_handler(victim) && is_in_handler(rival) && !races.may_be_masked(victim)
    })
}

/// The first update that is safe only if the unread code around it masks interrupts, and the write that would break it.
pub fn behind_unread_mask<'l, 'a>(walked: Walked<'l, 'a>, order: &Order<'_, 'a>) -> Option<(&'l Access, &'l Access)> {
    first_lost_update(walked, order, |races, victim, rival| {
        races.may_be_masked(victim) && races.preempts(rival, victim)
    })
}

fn first_lost_update<'l, 'a>(
    walked: Walked<'l, 'a>,
    order: &Order<'_, 'a>,
    is_wanted: impl Fn(&Races, &Access, &Access) -> bool,
) -> Option<(&'l Access, &'l Access)> {
    let (races, mut found) = (Races { walked, order, writes_under: FxHashMap::default() }, None);
    for_each_pair(walked.log, walked.names, |a, b| {
        for (victim, rival) in [(a, b), (b, a)] {
            let is_lost = found.is_none() && victim.updates && writes(rival) && is_wanted(&races, victim, rival);
            if is_lost && is_settled(walked.names, victim.place) && races.is_exposed(victim, rival) {
                found = Some((victim, rival));
            }
        }
    });
    found
}

impl Races<'_, '_> {
    fn thread(&self, access: &Access) -> &Thread {
        &self.walked.log.threads[access.at.thread]
    }

    /// The access that lacks a lock, and then the other.
    fn blamed<'l>(&self, &Race { victim, rival, .. }: &Race<'l>) -> (&'l Access, &'l Access) {
        let is_rivals =
            !victim.at.held.is_empty() && rival.at.held.is_empty() && self.thread(rival).role != Role::Interrupt;
        if is_rivals { (rival, victim) } else { (victim, rival) }
    }

    fn is_polled(&self, read: &Access, write: &Access) -> bool {
        read.act == Act::Read
            && !read.volatile
            && read.at.held.is_empty()
            && writes(write)
            && self.thread(read).role != Role::Interrupt
            && (write.at.thread != ThreadId(0) || write.repeats)
            && polls(self.walked, read.at.site)
    }

    /// Handlers are taken not to interrupt each other, and nothing to run beside the code that sets things up.
    fn preempts(&self, rival: &Access, victim: &Access) -> bool {
        let (theirs, own) = (self.thread(rival), self.thread(victim));
        let is_set_up = |access: &Access| access.at.thread == ThreadId(0) && !access.repeats;
        let is_urgent = theirs.urgency.zip(own.threshold).is_none_or(|(urgency, threshold)| urgency > threshold);
        match (theirs.role, own.role) {
            _ if is_set_up(rival) || is_set_up(victim) => false,
            (_, Role::Interrupt) | (Role::Timer, Role::Timer) => false,
            // One that does not return ends the program.
            (Role::Interrupt | Role::Timer, _) => victim.repeats && theirs.returns,
            // Timers' callbacks are seldom less urgent than tasks.
            (_, Role::Timer) => false,
            // Any task can run while another waits.
            _ => (is_urgent || victim.spans_wait) && self.order.overlap(&rival.at, &victim.at),
        }
    }

    fn is_exposed(&self, victim: &Access, rival: &Access) -> bool {
        let keeps_out = |lock| match self.walked.names.atoms.kind(lock) {
            Kind::Mask(mask) => mask != Mask::Scheduler || self.thread(rival).role != Role::Interrupt,
            _ => false,
        };
        !victim.at.held.iter().any(|held| keeps_out(held.lock)) && !self.order.excludes(&victim.at.held, &rival.at.held)
    }

    fn may_be_masked(&self, access: &Access) -> bool {
        self.thread(access).maybe_masked.iter().any(|span| span.contains(&access.at.time))
    }

    /// Whether a signal can hold an access back: it lies behind a test of the channel, or its task waits for that.
    fn depends_on(&self, access: &Access, channel: Value) -> bool {
        let awaited = self.thread(access).awaited.iter().filter(|_| self.thread(access).role != Role::Interrupt);
        // Channels that are not known may be each other, but are taken for none that is.
        let is_it =
            |&own: &Value| own == channel || channel.constant().is_some() && !is_settled(self.walked.names, own);
        access.at.chosen.iter().chain(awaited).any(is_it)
    }

    fn race<'l>(&self, victim: &'l Access, rival: &'l Access) -> Option<Race<'l>> {
        let word = i64::from(self.walked.index.program.module_of(self.walked.root).target.pointer_bytes);
        let is_locked = |access: &Access| !access.at.held.is_empty() && self.thread(access).role != Role::Interrupt;
        let harm = match victim.act {
            Act::Write if victim.updates && writes(rival) => Harm::Lost,
            Act::Read | Act::Write if victim.bytes > word && rival.bytes > word => Harm::Torn,
            Act::Read | Act::Write
                if is_locked(victim) != is_locked(rival) && self.thread(rival).role != Role::Interrupt =>
            {
                (rival.act != Act::Synchronise).then_some(Harm::Unguarded)?
            }
            _ => return None,
        };
        if !self.preempts(rival, victim) || !self.is_exposed(victim, rival) || self.may_be_masked(victim) {
            return None;
        }
        // Each side tests some other variable, which says whose turn it is.
        let is_turn = |channel: &&_| **channel != victim.place && self.walked.names.atoms.is_object(**channel);
        if victim.at.chosen.iter().filter(is_turn).any(|channel| rival.at.chosen.contains(channel)) {
            return None;
        }
        let is_seen = [victim, rival].iter().any(|it| !self.thread(it).has_unseen_signals);
        let race =
            Race { victim, rival, harm, is_sure: harm == Harm::Lost && (rival.updates || rival.changes) && is_seen };
        let signals = |from: &Access, to: &Access, counts: &dyn Fn(&Access, Value) -> bool| {
            let is_only_read = |lock| self.writes_under.get(&(from.at.thread, lock)) == Some(&false);
            let counts = |channel| channel != victim.place && !is_only_read(channel) && counts(to, channel);
            self.order.signals(from.at.thread, to.at.thread, counts)
        };
        let both_ways = |counts| (signals(victim, rival, counts), signals(rival, victim, counts));
        let any = both_ways(&|_, _| true);
        if any == (false, false) || matches!(self.order.relate_by_signals(&victim.at, &rival.at), Relation::Together) {
            return Some(race);
        }
        let depends = |access: &Access, channel| self.depends_on(access, channel);
        match if victim.repeats && rival.repeats { both_ways(&depends) } else { any } {
            (false, false) => Some(Race { is_sure: false, ..race }),
            (true, true) => None,
            // The side that signals goes on, and comes round again.
            (forth, _) => {
                let first = if forth { victim } else { rival };
                let is_broken = rival.updates && (victim.updates || harm == Harm::Torn);
                (is_broken && first.repeats).then_some(Race { is_sure: false, ..race })
            }
        }
    }
}
