package config

import (
	"net/url"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
)

// Files bounds the uploads, artifacts and caches, and says where they are kept.
type Files struct {
	MaxAge metav1.Duration `json:"maxAge"`
	// MaxPerPod also bounds one upload.
	MaxPerPod resource.Quantity `json:"maxPerPod"`
	// MaxTotal has a default that depends on where the files are.
	MaxTotal *resource.Quantity `json:"maxTotal"`
	// S3 is nil for JetStream's object store.
	S3 *S3 `json:"s3"`
	// AbandonPrevious allows a change of S3, by which the stored files are lost.
	AbandonPrevious bool `json:"abandonPrevious"`
}

// S3 names a bucket. The region and the endpoint default to those of the AWS SDK.
type S3 struct {
	Bucket   string `json:"bucket"`
	Prefix   string `json:"prefix"`
	Region   string `json:"region"`
	Endpoint string `json:"endpoint"`
}

var (
	bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	prefixPattern = regexp.MustCompile(`^([\w-][\w.-]*/?)*$`)
)

func (f Files) check() error {
	switch {
	case f.MaxAge.Duration < time.Second:
		return commands.RefuseField("files.maxAge", "is %s, and must be at least 1s", f.MaxAge.Duration)
	case f.MaxPerPod.CmpInt64(minOutputBytes) < 0 || f.MaxPerPod.CmpInt64(maxOutputBytes) > 0:
		return commands.RefuseField("files.maxPerPod", "must be from 1Mi to 1Ti")
	case f.MaxTotal != nil && (f.MaxTotal.CmpInt64(minOutputBytes) < 0 || f.MaxTotal.CmpInt64(maxOutputTotal) > 0):
		return commands.RefuseField("files.maxTotal", "must be from 1Mi to 1Pi; leave it out for the default")
	case f.S3 == nil:
		return nil
	}
	return f.S3.check()
}

func (s S3) check() error {
	const maxPrefix = 256
	endpoint, err := url.Parse(s.Endpoint)
	switch {
	case !bucketPattern.MatchString(s.Bucket):
		return commands.RefuseField("files.s3.bucket", "%q is not the name of a bucket", s.Bucket)
	case len(s.Prefix) > maxPrefix || !prefixPattern.MatchString(s.Prefix):
		return commands.RefuseField("files.s3.prefix", "must be a relative path of at most %d letters, digits and -_./", maxPrefix)
	case s.Endpoint != "" && (err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == ""):
		return commands.RefuseField("files.s3.endpoint", "must be a URL such as https://s3.example.com")
	}
	return nil
}
