//! The rules. Each is one file, and one line of the registry below. The modules named here are what rules share.

mod bounds;
mod concurrent;
mod const_parameter;
mod deviant;
mod invalidated;
mod overflow;
mod prelude;
mod sink;
mod size;
mod stack_block;
mod survey;
mod uninitialised;
mod unmet;

use crate::Options;
use crate::engine::event::Event;
use crate::program::{Body, EntityId, Program};
use crate::report::Report;
use crate::report::{Draft, Query};
use coretrace_finding::{Rule, Severity};

/// What the rules have to say of the members of structs. Only a scan of everything shows all that is done with those.
pub(crate) fn survey_members(program: &Program, options: Options) -> Vec<Report> {
    if !program.whole && !options.whole_project {
        return Vec::new();
    }
    let forgotten =
        program.owners.forgotten(program).into_iter().map(|it| missing_destructor_release::forgotten(program, it));
    let setters =
        program.owners.careless_setters(program).into_iter().map(|it| missing_release::careless_setter(program, it));
    forgotten.chain(setters).map(Report::of).collect()
}

macro_rules! registry {
    (hazards: [$($on_hazard:ident),* $(,)?], events: [$($on_event:ident),* $(,)?], bodies: [$($on_body:ident),* $(,)?]) => {
        $(mod $on_hazard;)*
        $(mod $on_event;)*
        $(mod $on_body;)*

        /// Every static rule.
        pub static RULES: &[&Rule] = &[$(&$on_event::RULE,)* $(&$on_body::RULE,)* $(&$on_hazard::RULE,)*];

        pub(crate) fn judge_hazard(hazard: &concurrent::Hazard) -> Option<concurrent::Finding> {
            None$(.or_else(|| $on_hazard::check(hazard)))*
        }

        /// The first rule that has something to say of an event.
        pub(crate) fn judge(event: &Event, query: &Query) -> Option<Draft> {
            None$(.or_else(|| $on_event::check(event, query)))*
        }

        /// What the rules that read a function's text have to say. They add to `consulted` what else they read.
        pub(crate) fn survey<'a>(
            program: &'a Program<'a>,
            body: Body<'a>,
            consulted: &'a mut Vec<EntityId>,
            options: Options,
        ) -> Vec<Report> {
            let (mut survey, mut findings) = (survey::Survey { program, body, consulted }, Vec::new());
            $(if options.advice || $on_body::RULE.severity > Severity::Info {
                findings.extend($on_body::check(&mut survey));
            })*
            findings.into_iter().map(Report::of).collect()
        }
    };
}

// Where several rules fit one event, the more particular comes first.
registry! {
    hazards: [
        global_race,
        shared_race,
        deadlock,
        kept_lock,
        missing_join,
        untested_wait,
        thread_argument_escape,
        thread_argument_freed,
        dead_thread_local,
        unsafe_handler,
        weak_publication,
        fork_after_thread,
        unreaped_child,
        interrupt_race,
        polled_flag,
        blocking_handler,
        left_masked,
        task_returns,
        handler_overrun,
    ],
    events: [
        incompatible_view,
        heap_overflow,
        heap_over_read,
        negative_index,
        stack_copy,
        stack_overflow,
        missing_terminator,
        past_end,
        container_index,
        empty_container,
        end_iterator,
        empty_optional,
        bad_base,
        size_minus_one,
        size_overflow,
        signed_size,
        truncated_size,
        signed_overflow,
        unsigned_overflow,
        division_by_zero,
        invalid_shift,
        null_dereference,
        uninitialized_heap,
        uninitialized_local,
        exposed_bytes,
        stack_escape,
        missing_destructor_release,
        missing_release,
        double_release,
        use_after_move,
        use_after_release,
        released_escapes,
        invalid_release,
        mismatched_release,
        incomplete_interproc,
        command_injection,
        format_string,
        path_race,
        alloca_from_input,
        alloca_too_large,
        alloca_usage,
        variable_array,
    ],
    bodies: [
        duplicate_condition,
        multiple_stores,
        never_set,
        global_read_first,
        const_pointer,
        const_pointee,
        const_reference,
        const_rvalue,
    ]
}
