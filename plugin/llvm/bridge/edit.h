// Changes to the IR that LLVM's C API cannot make. Each function checks the kinds of what it is given.
#pragma once

#include "rust/cxx.h"

namespace llvm {
class MDNode;
class Value;
}

namespace coretrace {

using llvm::Value;

void retire(const Value &value);
void bury_retired();
void move_before(const Value &inst, const Value &before);
const Value *split_if(const Value &condition, const Value &before, bool rare);
const Value *first_insertion_point(const Value &block);
void copy_position(const Value &from, const Value &to);
void describe_through(const Value &local, const Value &holder, int64_t offset);

uint32_t marks(const Value &inst);
void add_mark(const Value &inst, uint32_t mark);
bool has_metadata(const Value &inst, rust::Str kind);
bool loads_vtable(const Value &inst);
bool is_must_tail(const Value &call);
bool may_write(const Value &call);
bool may_be_replaced(const Value &symbol);
bool is_resolver(const Value &function);
bool is_flexible_array(const llvm::MDNode &type);
uint64_t stored_size(const Value &within, const Value &value);

bool is_left_alone(const Value &global);
bool has_dynamic_initialiser(const Value &global);
void inline_position_into(const Value &inst, rust::Str name);

const Value *pad_global(const Value &global, uint64_t padding, uint32_t alignment);
void join_comdat(const Value &symbol, const Value &member);
void run_at_load(const Value &function, bool unload, int32_t priority);

} // namespace coretrace
