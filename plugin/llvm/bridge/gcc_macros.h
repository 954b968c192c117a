// Lets the user's code see the macros of the GCC that builds it, so that it takes the branches that it takes there.
// System headers keep clang's, since they would use what only GCC has.
#pragma once

#include "clang/Lex/PPCallbacks.h"
#include "clang/Lex/Preprocessor.h"
#include "llvm/ADT/StringSet.h"

namespace coretrace {

class GccMacros : public clang::PPCallbacks {
public:
  struct Settings {
    // MAJOR.MINOR.PATCH.
    std::string version;
    // More folders whose headers are not the user's.
    std::vector<std::string> others;
    // GCC's, to questions such as `__has_builtin(__builtin_assume)` that clang answers otherwise. Each is a number.
    llvm::StringMap<std::string> answers;
    // Prints each such question, for the driver to put to GCC.
    bool lists_questions = false;
  };

  GccMacros(clang::Preprocessor &preprocessor, Settings settings);

  // A precompiled header must end with clang's macros, as the next compile begins with them.
  void show_clang() { show(false); }
  // Whether the user's code has asked something that the two compilers answer differently.
  bool has_mattered() const { return mattered; }

private:
  using Token = clang::Token;
  using Location = clang::SourceLocation;
  using Definition = clang::MacroDefinition;

  void FileChanged(Location, FileChangeReason, clang::SrcMgr::CharacteristicKind, clang::FileID) override;
  void MacroExpands(const Token &name, const Definition &, clang::SourceRange, const clang::MacroArgs *) override;
  void Defined(const Token &name, const Definition &macro, clang::SourceRange) override { tested(name, macro); }
  void Ifdef(Location, const Token &name, const Definition &macro) override { tested(name, macro); }
  void Ifndef(Location, const Token &name, const Definition &macro) override { tested(name, macro); }
  void Elifdef(Location, const Token &name, const Definition &macro) override { tested(name, macro); }
  void Elifndef(Location, const Token &name, const Definition &macro) override { tested(name, macro); }
  void If(Location, clang::SourceRange condition, ConditionValueKind) override { evaluated(condition); }
  void Elif(Location, clang::SourceRange condition, ConditionValueKind, Location) override { evaluated(condition); }

  void asked(llvm::StringRef about);
  // Reads `(NAME)` or `(SCOPE::NAME)` and gives its text, which is empty if something else stands there.
  std::string read_argument(llvm::SmallVectorImpl<Token> &tokens, bool expands);
  void tested(const Token &name, const Definition &macro);
  void evaluated(clang::SourceRange condition);
  bool is_users(const char *file);
  void show(bool gcc);

  clang::Preprocessor &preprocessor;
  Settings settings;
  llvm::StringSet<> listed;
  // For each name, the definition that is not in force. Null stands for none.
  llvm::SmallDenseMap<clang::IdentifierInfo *, clang::MacroInfo *, 16> hidden;
  llvm::DenseMap<const char *, bool> users_files;
  Location here;
  bool shows_gcc = false, mattered = false;
};

} // namespace coretrace
