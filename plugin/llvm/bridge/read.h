// What LLVM's C API cannot read, or reads differently from one release to the next.
#pragma once

#include "rust/cxx.h"

namespace llvm {
class MDNode;
class Module;
class Type;
class Value;
} // namespace llvm

namespace coretrace {

struct DebugDeclare;
struct DebugFields;
struct DebugPosition;
struct Demangled;

uint64_t type_size(const llvm::Module &module, const llvm::Type &type);
uint64_t field_offset(const llvm::Module &module, const llvm::Type &type, uint32_t index);
uint32_t wchar_size(const llvm::Module &module);
rust::Slice<const uint8_t> constant_data(const llvm::Value &value);
const llvm::Value *switch_case(const llvm::Value &value, uint32_t index);
Demangled demangle_function(rust::Str symbol);

DebugPosition debug_position(const llvm::Value &value, uint32_t inlined);
void debug_declares(const llvm::Value &function, rust::Vec<DebugDeclare> &found);
const llvm::MDNode *debug_definition(const llvm::Value &value);
const llvm::MDNode *debug_unit(const llvm::Module &module);
void debug_types(const llvm::Module &module, rust::Vec<size_t> &found);
DebugFields debug_fields(const llvm::MDNode &node);
const llvm::MDNode *debug_element(const llvm::MDNode &node, uint32_t index);
rust::Slice<const uint8_t> debug_name(const llvm::MDNode &node);
rust::Slice<const uint8_t> debug_directory(const llvm::MDNode &node);

} // namespace coretrace
