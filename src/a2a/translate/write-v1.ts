import { type FormWriter, hasPayload } from './form.js';
import type { Losses } from './losses.js';
import type { TaskPushConfig } from './model.js';

/** The model is 1.0's own, so only what it keeps for 0.3 has to go. */
export const v1Writer: FormWriter = {
  request(request, losses) {
    const { tenant } = request;
    if (request.operation === 'CreateTaskPushNotificationConfig') {
      return { tenant, ...pushConfig(request.params, losses) };
    }
    if (!('message' in request.params)) return { tenant, ...request.params };
    const { message, configuration, metadata } = request.params;
    const push = configuration?.taskPushNotificationConfig;
    const taskPushNotificationConfig = push && pushConfig(push, losses);
    return { tenant, message, configuration: { ...configuration, taskPushNotificationConfig }, metadata };
  },

  result(reply, operation, losses) {
    if (reply.statusUpdate) return { statusUpdate: { ...reply.statusUpdate, final: undefined } };
    if (reply.pushConfig) return pushConfig(reply.pushConfig, losses);
    if (reply.pushConfigs) {
      return { ...reply.pushConfigs, configs: reply.pushConfigs.configs.map((config) => pushConfig(config, losses)) };
    }
    return hasPayload(operation) ? reply : (reply.task ?? reply.taskPage ?? reply.card ?? reply);
  },
};

function pushConfig(config: TaskPushConfig, losses: Losses) {
  const { authentication } = config;
  if (!authentication?.otherSchemes) return config;
  losses.add('auth_schemes');
  return { ...config, authentication: { ...authentication, otherSchemes: undefined } };
}
