package ec2test_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/smallstep/pkcs7"

	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
	"github.com/cellactor/cellactor/internal/provider/ec2/identity"
)

func TestTheMetadataServiceAnswersTheSDK(t *testing.T) {
	a := newAccount(t)
	ctx, id := t.Context(), a.launch(withSecondaryAddress, onSpot)
	server := httptest.NewServer(a.cloud.Metadata(id))
	defer server.Close()
	client := imds.New(imds.Options{Endpoint: server.URL, ClientEnableState: imds.ClientEnabled})
	get := func(path string) string {
		got, err := client.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
		if err != nil {
			return ""
		}
		return string(must(io.ReadAll(got.Content))(t))
	}
	equal(t, "the addresses", get("network/interfaces/macs/"+get("mac")+"/local-ipv4s"), "10.90.0.4\n10.90.0.5")
	equal(t, "the life cycle", get("instance-life-cycle"), "spot")
	equal(t, "no notice", get("spot/instance-action"), "")
	a.cloud.GiveSpotNotice(id)
	equal(t, "a notice", strings.HasPrefix(get("spot/instance-action"), `{"action":"terminate","time":"`), true)
	equal(t, "the document", must(client.GetInstanceIdentityDocument(ctx, nil))(t).InstanceID, id)

	tokenless := httptest.NewRecorder()
	a.cloud.Metadata(id).ServeHTTP(tokenless, httptest.NewRequest(http.MethodGet, "/latest/meta-data/mac", nil))
	equal(t, "IMDSv1", tokenless.Code, http.StatusUnauthorized)

	signed := string(must(io.ReadAll(must(client.GetDynamicData(ctx,
		&imds.GetDynamicDataInput{Path: "instance-identity/rsa2048"}))(t).Content))(t))
	equal(t, "the certificates within", len(must(pkcs7.Parse(must(base64.StdEncoding.DecodeString(signed))(t)))(t).Certificates), 0)
	verifier := must(identity.NewVerifier(ec2test.Region, a.cloud.IdentityCertificate()))(t)
	equal(t, "the identity", must(verifier.Verify(identity.Token(signed)))(t),
		identity.Document{Account: ec2test.Account, Region: ec2test.Region, InstanceID: id})
}
