package kafka

// The ACLs on topics.

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/IBM/sarama"
)

// ACL is one binding on a topic, on a prefix of names or, with the name *, on all.
type ACL struct {
	Topic     string    `json:"topic"`
	Prefixed  bool      `json:"prefixed,omitempty"`
	Principal string    `json:"principal"`
	Host      string    `json:"host"`
	Operation Operation `json:"operation"`
	// Allow is false for a binding that denies.
	Allow bool `json:"allow"`
}

// AppliesTo reports whether an authorizer considers the binding for a topic.
func (acl ACL) AppliesTo(topic string) bool {
	if acl.Prefixed {
		return strings.HasPrefix(topic, acl.Topic)
	}
	return acl.Topic == topic || acl.Topic == "*"
}

func aclOf(resource sarama.Resource, binding *sarama.Acl) ACL {
	return ACL{
		Topic:     resource.ResourceName,
		Prefixed:  resource.ResourcePatternType == sarama.AclPatternPrefixed,
		Principal: binding.Principal,
		Host:      binding.Host,
		Operation: Operation(binding.Operation),
		Allow:     binding.PermissionType == sarama.AclPermissionAllow,
	}
}

func (acl ACL) permission() sarama.AclPermissionType {
	if acl.Allow {
		return sarama.AclPermissionAllow
	}
	return sarama.AclPermissionDeny
}

func (acl ACL) pattern() sarama.AclResourcePatternType {
	if acl.Prefixed {
		return sarama.AclPatternPrefixed
	}
	return sarama.AclPatternLiteral
}

func (acl ACL) creation() *sarama.AclCreation {
	return &sarama.AclCreation{
		Resource: sarama.Resource{ResourceType: sarama.AclResourceTopic, ResourceName: acl.Topic, ResourcePatternType: acl.pattern()},
		Acl:      sarama.Acl{Principal: acl.Principal, Host: acl.Host, Operation: sarama.AclOperation(acl.Operation), PermissionType: acl.permission()},
	}
}

// filter matches the binding and no other.
func (acl ACL) filter() *sarama.AclFilter {
	return &sarama.AclFilter{
		Version:                   1,
		ResourceType:              sarama.AclResourceTopic,
		ResourceName:              &acl.Topic,
		ResourcePatternTypeFilter: acl.pattern(),
		Principal:                 &acl.Principal,
		Host:                      &acl.Host,
		Operation:                 sarama.AclOperation(acl.Operation),
		PermissionType:            acl.permission(),
	}
}

// TopicACLs lists all bindings on topics. A cluster with no authorizer gives ErrSecurityDisabled.
func (c *Cluster) TopicACLs(ctx context.Context) (all []ACL, err error) {
	err = c.withController(ctx, func(b *sarama.Broker) error {
		response, err := b.DescribeAcls(&sarama.DescribeAclsRequest{Version: 1, AclFilter: sarama.AclFilter{
			Version:                   1,
			ResourceType:              sarama.AclResourceTopic,
			ResourcePatternTypeFilter: sarama.AclPatternAny,
			Operation:                 sarama.AclOperationAny,
			PermissionType:            sarama.AclPermissionAny,
		}})
		if err != nil {
			return err
		}
		for _, resource := range response.ResourceAcls {
			for _, acl := range resource.Acls {
				all = append(all, aclOf(resource.Resource, acl))
			}
		}
		return asError(response.Err)
	})
	return all, err
}

// CreateACLs goes on after a request fails, and returns the first error.
func (c *Cluster) CreateACLs(ctx context.Context, acls []ACL) error {
	var first error
	for some := range slices.Chunk(acls, topicsPerRequest) {
		request := &sarama.CreateAclsRequest{Version: 1}
		for _, acl := range some {
			request.AclCreations = append(request.AclCreations, acl.creation())
		}

		err := c.withController(ctx, func(b *sarama.Broker) error {
			_, err := b.CreateAcls(request) // it reports each binding's error too
			return err
		})
		first = cmp.Or(first, err)
	}
	return first
}

// DeleteACLs is the same for removing them. One that does not exist is no error.
func (c *Cluster) DeleteACLs(ctx context.Context, acls []ACL) error {
	var first error
	for some := range slices.Chunk(acls, topicsPerRequest) {
		request := &sarama.DeleteAclsRequest{Version: 1}
		for _, acl := range some {
			request.Filters = append(request.Filters, acl.filter())
		}

		err := c.withController(ctx, func(b *sarama.Broker) error {
			response, err := b.DeleteAcls(request)
			if err != nil {
				return err
			}
			for _, filter := range response.FilterResponses {
				err = cmp.Or(err, explained(filter.Err, filter.ErrMsg))
				for _, match := range filter.MatchingAcls {
					err = cmp.Or(err, explained(match.Err, match.ErrMsg))
				}
			}
			return err
		})
		first = cmp.Or(first, err)
	}
	return first
}
