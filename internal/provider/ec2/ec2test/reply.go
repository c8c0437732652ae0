package ec2test

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A reply is a struct that encodes as its service's XML or JSON.
type reply any

type acknowledgement struct {
	Return bool `xml:"return"`
}

var done = acknowledgement{true}

// A refusal is an error as AWS gives it.
type refusal struct {
	Code, Message string
}

func (r refusal) Error() string { return r.Code + ": " + r.Message }

func refuse(code, format string, args ...any) error {
	return refusal{code, fmt.Sprintf(format, args...)}
}

func invalidValue(name, value string) error {
	return refuse("InvalidParameterValue", "Value (%s) for parameter %s is invalid.", value, name)
}

func missing(name string) error {
	return refuse("MissingParameter", "The request must contain the parameter %s", name)
}

// asRefusal gives the first of joined errors.
func asRefusal(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	return refusal{"InternalError", err.Error()}
}

// statuses has those that are not 400. The SDK retries by them.
var statuses = map[string]int{
	"AuthFailure":                  http.StatusUnauthorized,
	"UnauthorizedOperation":        http.StatusForbidden,
	"AccessDenied":                 http.StatusForbidden,
	"ExpiredToken":                 http.StatusForbidden,
	"MissingAuthenticationToken":   http.StatusForbidden,
	"NoSuchEntity":                 http.StatusNotFound,
	"DryRunOperation":              http.StatusPreconditionFailed,
	"InternalError":                http.StatusInternalServerError,
	"InternalFailure":              http.StatusInternalServerError,
	"InternalServerError":          http.StatusInternalServerError,
	"ServerException":              http.StatusInternalServerError,
	"InsufficientInstanceCapacity": http.StatusInternalServerError,
	"RequestLimitExceeded":         http.StatusServiceUnavailable,
	"ServiceUnavailable":           http.StatusServiceUnavailable,
	"Unavailable":                  http.StatusServiceUnavailable,
}

type protocol int

const (
	ec2Query protocol = iota
	awsQuery
	awsJSON
)

var protocols = map[string]protocol{
	"ec2": ec2Query, "sts": awsQuery, "iam": awsQuery,
	"ssm": awsJSON, "pricing": awsJSON, "servicequotas": awsJSON, "ecr": awsJSON,
}

const requestID = "00000000-0000-4000-8000-000000000000"

// respond ignores errors in writing, which mean that the caller has gone.
func respond(w http.ResponseWriter, r request, result reply, err error) {
	speaks := protocols[r.service]
	w.Header().Set("X-Amzn-Requestid", requestID)
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	if speaks == awsJSON {
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	}
	if err != nil {
		respondWithRefusal(w, speaks, asRefusal(err))
		return
	}
	_, action, _ := strings.Cut(r.Action, ":")
	switch speaks {
	case ec2Query:
		writeXML(w, action+"Response", result)
	case awsQuery:
		fmt.Fprintf(w, "<%sResponse>", action)
		writeXML(w, action+"Result", result)
		fmt.Fprintf(w, "<ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata></%sResponse>", requestID, action)
	case awsJSON:
		_ = json.NewEncoder(w).Encode(result)
	}
}

func respondWithRefusal(w http.ResponseWriter, speaks protocol, r refusal) {
	w.WriteHeader(cmp.Or(statuses[r.Code], http.StatusBadRequest))
	switch speaks {
	case ec2Query:
		writeXML(w, "Response", struct {
			Error     refusal `xml:"Errors>Error"`
			RequestID string
		}{r, requestID})
	case awsQuery:
		writeXML(w, "ErrorResponse", struct {
			Error     refusal
			RequestID string `xml:"RequestId"`
		}{r, requestID})
	case awsJSON:
		_ = json.NewEncoder(w).Encode(map[string]string{"__type": r.Code, "message": r.Message})
	}
}

func writeXML(w http.ResponseWriter, name string, content reply) {
	_ = xml.NewEncoder(w).EncodeElement(content, xml.StartElement{Name: xml.Name{Local: name}})
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
