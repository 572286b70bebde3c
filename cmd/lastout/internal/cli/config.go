package cli

import (
	"github.com/spf13/cobra"

	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/internal/render"
)

func configCommand() *cobra.Command {
	return group("config", "Check or show the configuration", configCheckCommand(), configShowCommand())
}

func configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "List every mistake in the configuration, and fail if there is one",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			source := config.Source{Flags: cmd.Flags()}
			file, err := source.Read()
			if err == nil {
				_, err = source.Parse(file)
			}
			switch path := render.Escape(source.Path()); {
			case err != nil:
				return err
			case file == nil:
				return say(cmd, "There is no "+path+", so the defaults apply.\n")
			default:
				return say(cmd, path+" is valid.\n")
			}
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func configShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print the settings that flags, environment, file and defaults add up to",
		Args:  cobra.NoArgs,
	}
	config.AddFlags(cmd.Flags())
	out := addOutput(cmd, "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Source{Flags: cmd.Flags()}.Load()
		if err != nil {
			return err
		}
		text, err := cfg.YAML()
		if err != nil {
			return err
		}
		return show(cmd, out, cfg, func(config.Config, render.Style) string { return string(text) })
	}
	return cmd
}
