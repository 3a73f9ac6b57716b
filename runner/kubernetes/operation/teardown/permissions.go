package teardown

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nozzle/runner/kubernetes/client"
)

// permissions maps a service account, as namespace/name, to the rules that let it write in all namespaces.
type permissions map[string][]rbacv1.PolicyRule

// readPermissions returns no permissions if the account may not list them.
func readPermissions(ctx context.Context, api *client.Client) (permissions, error) {
	var roles []*rbacv1.ClusterRole
	var bindings []*rbacv1.ClusterRoleBinding
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		roles, err = api.List(ctx, client.NewDynamicCollection[rbacv1.ClusterRole](rbacv1.SchemeGroupVersion.WithResource("clusterroles")))
		return err
	})
	group.Go(func() (err error) {
		resource := rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings")
		bindings, err = api.List(ctx, client.NewDynamicCollection[rbacv1.ClusterRoleBinding](resource))
		return err
	})
	if err := group.Wait(); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	rulesByRole, result := map[string][]rbacv1.PolicyRule{}, permissions{}
	for _, role := range roles {
		rulesByRole[role.Name] = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return !containsAny(rule.Verbs, rbacv1.VerbAll, "update", "patch", "delete")
		})
	}
	for _, binding := range bindings {
		for _, subject := range binding.Subjects {
			if account := subject.Namespace + "/" + subject.Name; subject.Kind == rbacv1.ServiceAccountKind {
				result[account] = append(result[account], rulesByRole[binding.RoleRef.Name]...)
			}
		}
	}
	return result, nil
}

// allowsResources reports whether a rule of the account names one of resources. A wildcard does not count.
func (p permissions) allowsResources(account string, resources ...string) bool {
	return slices.ContainsFunc(p[account], func(rule rbacv1.PolicyRule) bool { return containsAny(rule.Resources, resources...) })
}

// allowsGroups reports whether the account may write resources of one of the API groups.
func (p permissions) allowsGroups(account string, groups map[string]bool) bool {
	return len(groups) > 0 && slices.ContainsFunc(p[account], func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return groups[group] || group == rbacv1.APIGroupAll })
	})
}
