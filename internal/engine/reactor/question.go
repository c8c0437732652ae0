package reactor

import "fmt"

// A Question is a message whose answer has the type A. Any other message is answered only with an error, or none.
type Question[A any] interface {
	Message
	// AnsweredWith is never called. It ties the message to the type.
	AnsweredWith(A)
}

// Ask makes a call with a question as its message.
func Ask[A any](env Env, call Call, question Question[A], reply func(A, error)) Cancel {
	call.Message = question
	return env.Call(call, func(result Result, err error) { reply(AnswerTo(question, result, err)) })
}

// Done makes the reply of a call whose outcome is only its error.
func Done(done func(error)) Reply {
	return func(_ Result, err error) { done(err) }
}

// Answer is for whoever answers a question, as in request.Reply(Answer(question, value, nil)).
func Answer[A any](_ Question[A], answer A, err error) (Result, error) { return answer, err }

// AnswerTo gives a result the type that its question declares.
func AnswerTo[A any](question Question[A], result Result, err error) (A, error) {
	answer, fits := result.(A)
	if err == nil && !fits {
		err = fmt.Errorf("%T was answered with %T, and not %T", question, result, answer)
	}
	return answer, err
}
