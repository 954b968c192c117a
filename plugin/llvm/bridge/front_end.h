// A consumer of clang's syntax tree, for what the IR has lost or never had.
#pragma once

namespace coretrace {

void register_front_end();

} // namespace coretrace
