package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Run writes the script from the command line's own model, so it is never behind.
func (c *completionCmd) Run(line *kong.Context, con *console) error {
	var script strings.Builder
	write := map[string]func(io.Writer, []*kong.Node){"bash": writeBash, "zsh": writeZsh, "fish": writeFish}[c.Shell]
	write(&script, line.Model.Leaves(true))
	_, err := io.WriteString(con.stdout, script.String())
	return err
}

func flagsOf(command *kong.Node) []*kong.Flag {
	var flags []*kong.Flag
	for _, group := range command.AllFlags(true) {
		flags = append(flags, group...)
	}
	return flags
}

func spellingsOf(flag *kong.Flag) []string {
	if flag.Short == 0 {
		return []string{"--" + flag.Name}
	}
	return []string{"--" + flag.Name, "-" + string(flag.Short)}
}

// choicesOf returns the words that a value may be, with spaces between them.
func choicesOf(value *kong.Value) string { return strings.Join(value.EnumSlice(), " ") }

func argumentChoicesOf(command *kong.Node) string {
	if len(command.Positional) == 0 {
		return ""
	}
	return choicesOf(command.Positional[0])
}

// quoted quotes text in a way that all three shells read alike.
func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func writeBash(w io.Writer, commands []*kong.Node) {
	fmt.Fprintln(w, "_weir() {\n\tlocal word=${COMP_WORDS[COMP_CWORD]} words=")
	fmt.Fprintln(w, "\tcase \"$COMP_CWORD ${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD-1]} $word\" in")
	var names []string
	for _, command := range commands {
		names = append(names, command.Name)
	}
	fmt.Fprintf(w, "\t'1 '*) words=%s ;;\n", quoted(strings.Join(names, " ")))
	for _, command := range commands {
		var spellings []string
		for _, flag := range flagsOf(command) {
			spellings = append(spellings, spellingsOf(flag)...)
			if flag.Enum != "" {
				fmt.Fprintf(w, "\t*' %s --%s '*) words=%s ;;\n", command.Name, flag.Name, quoted(choicesOf(flag.Value)))
			}
		}
		fmt.Fprintf(w, "\t*' %s '*' -'*) words=%s ;;\n", command.Name, quoted(strings.Join(spellings, " ")))
		if choices := argumentChoicesOf(command); choices != "" {
			fmt.Fprintf(w, "\t'2 %s '*) words=%s ;;\n", command.Name, quoted(choices))
		}
	}
	fmt.Fprintln(w, "\tesac\n\tCOMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F _weir weir")
}

func writeZsh(w io.Writer, commands []*kong.Node) {
	fmt.Fprintln(w, "#compdef weir\n_weir() {\n\tif ((CURRENT == 2)); then\n\t\tlocal -a names=(")
	for _, command := range commands {
		fmt.Fprintf(w, "\t\t\t%s\n", quoted(command.Name+":"+command.Help))
	}
	fmt.Fprintln(w, "\t\t)\n\t\t_describe command names\n\t\treturn\n\tfi\n\tshift words\n\t((CURRENT--))\n\tcase $words[1] in")
	action := func(choices string) string {
		if choices == "" {
			return ":value:_files"
		}
		return ":value:(" + choices + ")"
	}
	for _, command := range commands {
		fmt.Fprintf(w, "\t%s) _arguments", command.Name)
		for _, flag := range flagsOf(command) {
			spec := "[" + strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`).Replace(flag.Help) + "]"
			if !flag.IsBool() {
				spec += action(choicesOf(flag.Value))
			}
			for _, spelling := range spellingsOf(flag) {
				fmt.Fprintf(w, " \\\n\t\t%s", quoted(spelling+spec))
			}
		}
		fmt.Fprintf(w, " \\\n\t\t%s ;;\n", quoted("*"+action(argumentChoicesOf(command))))
	}
	// Loaded from fpath, the file is the function's first call. Sourced, it must register.
	fmt.Fprintln(w, "\tesac\n}\nif [[ $funcstack[1] == _weir ]]; then _weir; else compdef _weir weir; fi")
}

func writeFish(w io.Writer, commands []*kong.Node) {
	for _, command := range commands {
		fmt.Fprintf(w, "complete -c weir -n __fish_use_subcommand -f -a %s -d %s\n", command.Name, quoted(command.Help))
		within := "complete -c weir -n " + quoted("__fish_seen_subcommand_from "+command.Name)
		if choices := argumentChoicesOf(command); choices != "" {
			fmt.Fprintf(w, "%s -f -a %s\n", within, quoted(choices))
		}
		for _, flag := range flagsOf(command) {
			fmt.Fprintf(w, "%s -l %s -d %s", within, flag.Name, quoted(flag.Help))
			if flag.Short != 0 {
				fmt.Fprintf(w, " -s %c", flag.Short)
			}
			switch {
			case flag.Enum != "":
				fmt.Fprintf(w, " -x -a %s", quoted(choicesOf(flag.Value)))
			case !flag.IsBool():
				fmt.Fprint(w, " -r")
			}
			fmt.Fprintln(w)
		}
	}
}
