// Shell completion. The shells and kubectl ask the command itself, in Cobra's protocol: a candidate to a line with a
// tab before its description, and then a line that says whether file names will do.
import { Argument, type Command, type Option } from "commander";

export const COMPLETE = "__complete";
const [FILES, NO_FILES] = [":0", ":4"];

const SCRIPTS = {
  bash: `_topofit() {
  local line candidate words
  # COMP_WORDS is split at = and :, which flags and the names of contexts contain.
  line=\${COMP_LINE:0:COMP_POINT}
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local last=\${words[\${#words[@]}-1]}
  local typed=\${last%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r candidate _; do
    case $candidate in
      ${FILES}) compopt -o default 2>/dev/null ;;
      ${NO_FILES}) ;;
      *) COMPREPLY+=("\${candidate#"$typed"}") ;;
    esac
  done < <(topofit ${COMPLETE} "\${words[@]:1}" 2>/dev/null)
}
complete -F _topofit topofit
`,
  zsh: `#compdef topofit
_topofit() {
  local -a lines candidates
  lines=("\${(@f)$(topofit ${COMPLETE} "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  if [[ $lines[-1] == ${FILES} ]]; then
    compset -P '--*='
    _files
  else
    candidates=(\${\${\${lines[1,-2]}//:/\\\\:}/$'\\t'/:})
    _describe topofit candidates
  fi
}
if [[ $funcstack[1] == _topofit ]]; then _topofit; else compdef _topofit topofit; fi
`,
  fish: `function __topofit_complete
    set -l current (commandline -ct)
    set -l lines (topofit ${COMPLETE} (commandline -opc)[2..] "$current" 2>/dev/null)
    if test "$lines[-1]" = ${FILES}
        __fish_complete_path "$current"
    else
        string match -v ${NO_FILES} -- $lines
    end
end
complete -c topofit -f -a '(__topofit_complete)'
`,
};

export function addCompletionCommand(program: Command): void {
  program
    .command("completion")
    .description("Print the script that completes topofit's words in a shell.")
    .addHelpText("after", "\nExamples:\n  source <(topofit completion bash)\n  topofit completion fish | source")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));
}

/** `words` follow the program's name. The last is the one being typed, and may be empty. */
export async function complete(program: Command, words: readonly string[]): Promise<string> {
  const [before, typed = ""] = [words.slice(0, -1), words.at(-1)];
  const candidates = await candidatesFor(program, before, typed);
  return [...(candidates?.filter((line) => line.startsWith(typed)) ?? []), candidates ? NO_FILES : FILES, ""].join(
    "\n",
  );
}

/** Undefined stands for file names. */
async function candidatesFor(program: Command, before: string[], typed: string): Promise<string[] | undefined> {
  const help = program.createHelp();
  const command = program.commands.find((candidate) => candidate.name() === before[0]) ?? program;
  const optionOf = (word: string | undefined): Option | undefined =>
    command.options.find(({ required, short, long }) => required && word && (word === short || word === long));

  const [, flag] = /^(--[^=]+)=/.exec(typed) ?? [];
  const joined = optionOf(flag);
  if (joined) return (await valuesOf(joined, before))?.map((value) => `${flag}=${value}`);
  if (typed.startsWith("-"))
    return help.visibleOptions(command).map(({ long, description }) => `${long}\t${description}`);
  const lastFlag = optionOf(before.findLast((word) => /^-./.test(word)));
  const option = lastFlag?.variadic ? lastFlag : optionOf(before.at(-1));
  if (option) return valuesOf(option, before);
  if (command !== program) return command.registeredArguments[0]?.argChoices ?? [];
  return help.visibleCommands(program).map((visible) => `${visible.name()}\t${visible.description()}`);
}

/** Completion reads the kubeconfig's names, and never asks a cluster. */
async function valuesOf({ long, flags, argChoices }: Option, before: string[]): Promise<string[] | undefined> {
  if (long !== "--context") return /<(file|path|source)/.test(flags) ? undefined : (argChoices ?? []);
  const words = before.flatMap((word) => word.split(/(?<=^--kubeconfig)=/));
  const kubeconfig = words.find((_, index) => words[index - 1] === "--kubeconfig");
  const { contextNames } = await import("../kube/kubeconfig.js");
  return contextNames({ kubeconfig }).catch(() => []);
}
