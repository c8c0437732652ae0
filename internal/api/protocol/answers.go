package protocol

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/provider"
)

// Each of these messages is a reactor.Question, with this type of answer.

func (AskForSlot) AnsweredWith(SlotAnswer)             {}
func (AskOutlook) AnsweredWith(commands.Outlook)       {}
func (AskArchitecture) AnsweredWith(string)            {}
func (Discover) AnsweredWith([]provider.Instance)      {}
func (LaunchMachines) AnsweredWith([]events.Machine)   {}
func (ListMachines) AnsweredWith([]events.Machine)     {}
func (ProbeMachine) AnsweredWith(provider.Fate)        {}
func (AskOccupant) AnsweredWith(string)                {}
func (Survey) AnsweredWith([]commands.Difference)      {}
func (Resume) AnsweredWith([]commands.Difference)      {}
func (AskSlotReport) AnsweredWith(SlotReport)          {}
func (AwaitSessionEnd) AnsweredWith(events.SessionEnd) {}
func (Inspect) AnsweredWith(AgentAnswer)               {}
func (Stop) AnsweredWith(AgentAnswer)                  {}
