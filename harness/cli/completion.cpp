#include "harness/cli/completion.h"

#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

// Both shells read this. It prints what may follow a command, given the word that is being typed
// and the one before it. Listing runs none of the user's files.
constexpr const char* words_function = R"(_ksweep_words() {{
  case "$1:$2" in
{flags}    :*) echo {commands} ;;
    completion:*) echo bash zsh ;;
    list:* | run:* | submit:* | tune:*)
      [ "$3" = "$1" ] && "$4" list 2>/dev/null | awk '$2 == "scenario" || $2 == "spec" {{ print $1 }}' ;;
  esac
}}
)";

constexpr const char* bash = R"sh(_ksweep() {
  local command=${COMP_WORDS[1]}
  ((COMP_CWORD > 1)) || command=
  mapfile -t COMPREPLY < <(compgen -W "$(_ksweep_words "$command" "$2" "$3" "$1")" -- "$2")
  if [[ -n $command && $command != completion && $2 != -* ]]; then
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
  fi
}
complete -o filenames -o default -F _ksweep ksweep
)sh";

constexpr const char* zsh = R"sh(_ksweep() {
  local command=$words[2]
  ((CURRENT > 2)) || command=
  compadd -- $(_ksweep_words "$command" "$PREFIX" "$words[CURRENT-1]" "$words[1]")
  [[ -z $command || $command == completion || $PREFIX == -* ]] || _files
}
compdef _ksweep ksweep
)sh";

}  // namespace

std::string completion_script(const std::string& shell, const Flags& flags) {
  require_known("shell", shell, {"bash", "zsh"});
  std::string cases;
  for (const auto& [command, own] : flags)
    cases += fmt::format("    {}:-*) printf '%s\\n' {} ;;\n", command, join(own, " "));
  return fmt::format(words_function, fmt::arg("flags", cases),
                     fmt::arg("commands", trim(join(keys_of(flags), " ")))) +
         (shell == "bash" ? bash : zsh);
}

}  // namespace ksweep::cli
