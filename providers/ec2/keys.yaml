# What an editor shows for each key, by the name of its model. `hotnode schema` reads this.
Ec2Settings:
  region: Such as eu-west-1. Each of its zones is a host.
  profile: A named AWS profile. Otherwise boto3's usual credentials apply.
  lag: How long a new instance may be missing from EC2's listings.
  launchRate: RunInstances requests a second, after a burst of 5.
  interruptionQueue: The name or URL of an SQS queue, for spot warnings and maintenance notices.
Ec2Machine:
  instanceType: Such as m5.large. It gives the group's size.
  instanceTypes: Several of one size, in order of preference.
  image: An AMI's ID.
  subnets: Their IDs, in one VPC.
  launchTemplate: A name or an ID. The other keys override it.
  launchTemplateVersion: A number, $Default or $Latest.
  market: spot-or-on-demand tries spot for every type and subnet first.
  securityGroups: Their IDs. Without any, the VPC's default.
  instanceProfile: A name or an ARN.
  keyName: An EC2 key pair.
  tags: For the instance, its volumes and its interfaces.
